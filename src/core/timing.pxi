# The clock and the histograms behind the statistics. docs/design.md explains the sampling.

cdef enum:
    EXACT_PER_TICK = 128  # intervals timed one by one in each tick, before sampling begins
    SAMPLE_GAP_BITS = 7  # beyond those, 0 to 127 intervals pass between two samples
    # One slow interval can outweigh thousands of quick ones, and samples would miss or multiply
    # it. So a gap of this length between two readings buys exact timing, in proportion to it.
    SLOW_NS = 32000
    GAP_NS_PER_EXACT = 8
    MOST_EXACT = 65536
    PLAIN_TICK_BITS = 20  # about 1 ms, where the system has no coarse clock
    BIN_BITS = 3  # 8 bins to each doubling, so a bin's middle is within 6% of its contents

cdef enum Accuracy:
    UNTIMED  # the start is known to within a tick
    EXACT  # timed, and stands for itself
    SAMPLE  # timed, and stands for the untimed intervals that end after it

cdef int64_t TICK = tick_length() if HAS_TICK else 1 << PLAIN_TICK_BITS
# From this length on, even an untimed interval is known well enough to be recorded as it is.
cdef int64_t LONG_INTERVAL = TICK

cdef struct Clock:
    int64_t tick
    int64_t now  # the latest precise reading, at most a tick old after `observe`
    int exact_left
    bint always_exact
    int64_t skew  # lets tests age objects
    uint64_t random

cdef struct Timing:
    int64_t repeats  # untimed intervals that `sample` stands for, not yet in the bins
    int64_t untimed  # their time by the lagging clock, which is true only over all kinds together
    int64_t run_length  # the latest entries, all for `run_bin`, and not yet added there
    uint16_t run_bin
    uint16_t countdown
    uint16_t first_bin
    uint16_t bin_count
    int64_t* bins  # only the range that has been seen, so a quiet key costs little
    double total
    double estimate  # of untimed intervals, not yet in `total`
    int64_t longest
    int64_t sample


cdef inline int64_t read_clock(Clock* clock) noexcept nogil:
    cdef int64_t now = perf_counter_ns() + clock.skew
    cdef int64_t gap = now - clock.now
    if SLOW_NS <= gap < LONG_INTERVAL:
        clock.exact_left = min(clock.exact_left + gap // GAP_NS_PER_EXACT, MOST_EXACT)
    clock.now = now
    return now


cdef inline void observe(Clock* clock) noexcept nogil:
    cdef int64_t tick = current_tick() if HAS_TICK else perf_counter_ns() >> PLAIN_TICK_BITS
    if unlikely(tick != clock.tick):
        clock.tick = tick
        clock.exact_left = max(clock.exact_left, EXACT_PER_TICK)
        read_clock(clock)


cdef uint64_t random_bits(Clock* clock, int count) noexcept nogil:
    clock.random = clock.random * 6364136223846793005ULL + 1442695040888963407ULL
    return clock.random >> (64 - count)


cdef Accuracy choose_accuracy(Clock* clock, Timing* timing) noexcept nogil:
    if clock.exact_left:
        clock.exact_left -= not clock.always_exact
        return EXACT
    if timing.countdown:
        timing.countdown -= 1
        return UNTIMED
    # A random gap cannot fall in step with a pattern in the traffic.
    timing.countdown = <uint16_t>random_bits(clock, SAMPLE_GAP_BITS)
    return SAMPLE


cdef inline int bin_of(int64_t duration) noexcept nogil:
    if duration < 1 << BIN_BITS:
        return <int>duration
    cdef int shift = top_bit(duration) - BIN_BITS
    return (shift << BIN_BITS) + <int>(duration >> shift)


cdef double bin_start(int index) noexcept nogil:
    cdef int shift = max((index >> BIN_BITS) - 1, 0)
    return <double>(<uint64_t>(index - (shift << BIN_BITS)) << shift)


cdef bint widen_bins(Timing* timing, int index) noexcept nogil:
    cdef int old_first = timing.first_bin if timing.bin_count else index
    cdef int first = min(index, old_first)
    cdef int count = max(index + 1, old_first + timing.bin_count) - first
    cdef int64_t* bins = <int64_t*>allocate_zeroed(count, sizeof(int64_t))
    if bins == NULL:
        return False
    if timing.bin_count:
        memcpy(bins + old_first - first, timing.bins, timing.bin_count * sizeof(int64_t))
    deallocate(timing.bins)
    timing.bins = bins
    timing.first_bin = first
    timing.bin_count = count
    return True


cdef void end_run(Timing* timing) noexcept nogil:
    cdef int index = timing.run_bin
    if timing.run_length and (
        0 <= index - timing.first_bin < timing.bin_count or widen_bins(timing, index)
    ):
        timing.bins[index - timing.first_bin] += timing.run_length
    timing.run_length = 0


cdef inline void record(Timing* timing, int64_t duration, int64_t times) noexcept nogil:
    """Like durations are gathered into a run, since a quiet key's bins are out of the cache."""
    cdef int index = bin_of(duration)
    if index != timing.run_bin:
        end_run(timing)
        timing.run_bin = index
    timing.run_length += times
    timing.longest = max(timing.longest, duration)


cdef void flush_repeats(Timing* timing) noexcept nogil:
    if timing.repeats:
        record(timing, timing.sample, timing.repeats)
        timing.estimate += <double>timing.sample * timing.repeats
        timing.repeats = 0


cdef void add_estimates(Timing* timings, int count) noexcept nogil:
    """Bring the totals up to date. Timing a sample makes it longer, so the estimates are cut down
    to the time that really passed."""
    cdef double estimated = 0, passed = 0
    cdef int index
    for index in range(count):
        flush_repeats(&timings[index])
        estimated += timings[index].estimate
        passed += timings[index].untimed
    for index in range(count if estimated else 0):
        timings[index].total += timings[index].estimate * min(passed / estimated, 1)
        timings[index].estimate = timings[index].untimed = 0


cdef inline void record_interval(Timing* timing, int64_t duration, int accuracy) noexcept nogil:
    if duration < LONG_INTERVAL:
        if accuracy == UNTIMED:
            timing.repeats += 1
            timing.untimed += duration
            return
        if accuracy == SAMPLE and duration < SLOW_NS:
            flush_repeats(timing)
            timing.sample = duration
    record(timing, duration, 1)
    timing.total += duration
