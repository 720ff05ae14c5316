# The hooks of a borrow, when one of them is async: they are awaited beside the borrower.

@cython.internal
@cython.final
cdef class BackgroundCheck(Delegate):
    async def work(self):
        try:
            failure = await finish_hooks(self, self.deadline)
        except GeneratorExit:
            raise
        except BaseException as interruption:
            failure = interruption
        if failure is None:
            self.report(None)
            return
        cdef Operation requester = self.requester
        requester.reports.append((failure, self.reservation.hook, self.reservation.is_new))
        try:
            reject(self.pool, self.reservation, failure, requester)
        except BaseException as error:
            if error is not failure:
                raise
