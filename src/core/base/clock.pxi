# A pool's clock. Reading the precise time costs as much as half a loan, so a busy pool reads it
# only when the system's coarse clock has ticked or a sample is due.

cdef enum:
    PLAIN_TICK_BITS = 20  # about 1 ms, where the system has no coarse clock
    EXACT_PER_TICK = 128  # intervals timed one by one in each tick, before sampling begins
    # One slow interval can outweigh thousands of quick ones, and samples would miss or multiply
    # it. So a gap of this length between two readings buys exact timing, in proportion to it.
    # It is longer than the widest gap between two samples of quick loans: 128 of up to 500 ns.
    SLOW_NS = 64000
    GAP_NS_PER_EXACT = 8
    MOST_EXACT = 65536
    # Among many keys, each with its own samples, quick loans alone could add up to such a gap.
    MOST_UNREAD = 16
    SHORTEST_SUSPENSION_NS = 100000000  # less is noise between the two clocks that measure it

cdef int64_t TICK = tick_length() if HAS_TICK else 1 << PLAIN_TICK_BITS

cdef struct Clock:
    int64_t tick
    int64_t now  # the latest precise reading, at most a tick old after `update_clock`
    int exact_left
    int unread  # long intervals that have ended since the latest precise reading
    bint always_exact
    int64_t skew  # how far it is ahead of `perf_counter_ns`
    int64_t suspended  # the part of `skew` that the machine spent suspended
    uint64_t random


cdef inline int64_t read_clock(Clock* clock) noexcept nogil:
    cdef int64_t now = perf_counter_ns() + clock.skew
    cdef int64_t gap = now - clock.now
    if SLOW_NS <= gap < TICK:
        clock.exact_left = min(clock.exact_left + gap // GAP_NS_PER_EXACT, MOST_EXACT)
    clock.now = now
    clock.unread = 0
    return now


cdef void start_tick(Clock* clock, int64_t tick) noexcept nogil:
    # Connections go stale while a laptop sleeps or a container is frozen, so that time counts.
    cdef int64_t slept = time_suspended() - clock.suspended
    if slept >= SHORTEST_SUSPENSION_NS:
        clock.suspended += slept
        clock.skew += slept
    clock.tick = tick
    clock.exact_left = max(clock.exact_left, EXACT_PER_TICK)
    read_clock(clock)


cdef inline void update_clock(Clock* clock) noexcept nogil:
    cdef int64_t tick = current_tick() if HAS_TICK else perf_counter_ns() >> PLAIN_TICK_BITS
    if unlikely(tick != clock.tick):
        start_tick(clock, tick)


cdef uint64_t random_bits(Clock* clock, int count) noexcept nogil:
    clock.random = clock.random * 6364136223846793005ULL + 1442695040888963407ULL
    return clock.random >> (64 - count)


cdef inline double seconds_until(int64_t deadline) noexcept:
    return max(deadline - perf_counter_ns(), 0) * 1e-9
