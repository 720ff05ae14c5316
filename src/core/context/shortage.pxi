# What a borrower that got nothing is told. A service under overload refuses far more borrowers
# than it reads messages, so the facts are kept, and put into words only if they are asked for.

cdef tuple OBSTACLE_NAMES = (
    "paused", "hook", "reserved", "max_size", "max_size_per_key", "max_creating", "create",
    "budget",
)
cdef dict ANSWER_NAMES = {
    REFUSED: "refused", QUEUE_FULL: "queue_full", OVERLOADED: "shed", TIMED_OUT: "timeout"
}


@cython.internal
@cython.final
@cython.freelist(4)
cdef class Shortage:
    cdef ShortageFacts facts
    cdef Answer answer
    cdef int64_t waited
    cdef str name
    cdef object config
    cdef str budget  # as it stood
    cdef tuple keys
    cdef Site oldest_site

    def __str__(self):
        cdef ShortageFacts* facts = &self.facts
        return _reports.describe_shortage(
            self.name, self.config, self.keys, ANSWER_NAMES[self.answer], self.waited * 1e-9,
            OBSTACLE_NAMES[<int>facts.obstacle], self.budget,
            (facts.active, facts.idle, facts.creating, facts.waiting, facts.own_loans),
            facts.oldest_loan * 1e-9 if facts.oldest_loan >= 0 else None,
            () if self.oldest_site is None else self.oldest_site.frames(),
        )

    def __repr__(self):
        return repr(str(self))

    def __reduce__(self):
        return str, (str(self),)


cdef Shortage new_shortage(PoolState pool, Request* request, object key, Answer answer):
    cdef Shortage shortage = Shortage.__new__(Shortage)
    shortage.oldest_site = <Site>adopt_or_none(read_shortage(request, &shortage.facts))
    shortage.answer = answer
    shortage.name = pool.name
    shortage.config = pool.shared["config"]
    if shortage.facts.obstacle == BUDGET:
        shortage.budget = repr(getattr(shortage.config, "budget", None))
    shortage.keys = (key,) if request.reservation.subpool.root != NULL else ()
    return shortage
