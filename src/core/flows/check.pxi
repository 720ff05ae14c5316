# The hooks of a borrow, when one of them must be awaited. They belong to the pool: they run beside
# the borrower, for up to `check_timeout`, and its leaving does not cut them short.

@cython.internal
@cython.final
cdef class BackgroundCheck(Delegate):
    async def work(self):
        cdef Ledger* ledger = self.reservation.subpool.ledger
        cdef int64_t deadline = check_deadline(ledger)
        publish_deadline(deadline)  # in a context of its own
        try:
            failure = await finish_hooks(self, deadline)
        except GeneratorExit:
            raise
        except BaseException as interruption:
            failure = interruption
        note_if_hung(self.reservation, failure)  # before the borrower is given the next object
        reported = self.tell_requester(failure)
        if failure is not None:
            try:
                try:
                    after_transition(self.pool, ledger)  # it need not wait for `destroy`
                finally:
                    reject(self.pool, self.reservation, failure, None)
            except BaseException as error:
                if error is not failure or not reported:
                    raise
