# The histograms behind the statistics. docs/design.md explains the sampling.

cdef enum:
    SAMPLE_GAP_BITS = 7  # 0 to 127 intervals pass between two samples
    BIN_BITS = 3  # 8 bins to each doubling, so a bin's middle is within 6% of its contents
    MOST_RECENT = 8

cdef enum Accuracy:
    UNTIMED  # the start is known to within a tick
    EXACT  # timed, and counted once
    SAMPLE  # timed, and also taken as the length of the untimed intervals up to the next sample

cdef struct Timing:
    int64_t repeats  # untimed intervals taken to be as long as `sample`, not yet in the bins
    int64_t untimed  # their time by the lagging clock, which is true only over all kinds together
    uint16_t recent[MOST_RECENT]  # the bins of the latest entries, which are not yet added there
    uint16_t recent_count
    uint16_t countdown
    uint16_t first_bin
    uint16_t bin_count
    int64_t* bins  # only the range that has been seen, so a quiet key costs little
    double total
    double estimate  # of untimed intervals, not yet in `total`
    int64_t longest
    int64_t sample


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
    """By whole doublings, so that it is seldom needed."""
    cdef int start = index >> BIN_BITS << BIN_BITS
    cdef int old_first = timing.first_bin if timing.bin_count else start
    cdef int first = min(start, old_first)
    cdef int count = max(start + (1 << BIN_BITS), old_first + timing.bin_count) - first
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


cdef void add_to_bin(Timing* timing, int index, int64_t times) noexcept nogil:
    if times and (0 <= index - timing.first_bin < timing.bin_count or widen_bins(timing, index)):
        timing.bins[index - timing.first_bin] += times


cdef void flush_recent(Timing* timing) noexcept nogil:
    cdef int entry
    for entry in range(timing.recent_count):
        add_to_bin(timing, timing.recent[entry], 1)
    timing.recent_count = 0


cdef inline void record(Timing* timing, int64_t duration) noexcept nogil:
    """Entries are added several at a time, since a quiet key's bins are out of the cache."""
    if timing.recent_count == MOST_RECENT:
        flush_recent(timing)
    timing.recent[timing.recent_count] = bin_of(duration)
    timing.recent_count += 1
    timing.longest = max(timing.longest, duration)


cdef void flush_repeats(Timing* timing) noexcept nogil:
    if timing.repeats:
        add_to_bin(timing, bin_of(timing.sample), timing.repeats)
        timing.longest = max(timing.longest, timing.sample)
        timing.estimate += <double>timing.sample * timing.repeats
        timing.repeats = 0


cdef void add_timing(Timing* timing, Timing* other) noexcept nogil:
    cdef int index
    flush_repeats(other)
    flush_recent(other)
    for index in range(other.bin_count):
        add_to_bin(timing, other.first_bin + index, other.bins[index])
    timing.total += other.total
    timing.estimate += other.estimate
    timing.untimed += other.untimed
    timing.longest = max(timing.longest, other.longest)


cdef void clear_timing(Timing* timing) noexcept nogil:
    deallocate(timing.bins)
    memset(timing, 0, sizeof(Timing))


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
    if duration < TICK:  # a longer one is known well enough even if it was not timed
        if accuracy == UNTIMED:
            timing.repeats += 1
            timing.untimed += duration
            return
        if accuracy == SAMPLE and duration < SLOW_NS:
            flush_repeats(timing)
            timing.sample = duration
    record(timing, duration)
    timing.total += duration


cdef double quantile(Timing* timing, int64_t zeros, int64_t count, double share) noexcept nogil:
    cdef int64_t seen = zeros
    cdef int index = timing.first_bin - 1
    while seen < share * count:
        index += 1
        seen += timing.bins[index - timing.first_bin]
    if seen == zeros:
        return 0
    return min((bin_start(index) + bin_start(index + 1) - 1) / 2, <double>timing.longest)


# The bounds that statistics report: powers of two in nanoseconds, as in `stats.BUCKET_BOUNDS`.
cdef enum:
    FIRST_BOUND_BIT = 10
    BOUND_COUNT = 27

cdef struct Summary:
    int64_t count
    double total
    double longest
    double median
    double p99
    int64_t at_most[BOUND_COUNT + 1]


cdef void summarise(Timing* timing, int64_t zeros, Summary* summary) noexcept nogil:
    """`zeros` intervals took no time, and were not recorded. Call `add_estimates` first."""
    cdef int index = 0
    cdef int bound, edge
    flush_recent(timing)
    summary.count = zeros
    for bound in range(BOUND_COUNT + 1):
        edge = timing.bin_count
        if bound < BOUND_COUNT:
            edge = min(edge, bin_of(<int64_t>1 << (FIRST_BOUND_BIT + bound)) - timing.first_bin)
        while index < edge:
            summary.count += timing.bins[index]
            index += 1
        summary.at_most[bound] = summary.count
    summary.total = timing.total
    summary.longest = timing.longest
    summary.median = quantile(timing, zeros, summary.count, 0.5)
    summary.p99 = quantile(timing, zeros, summary.count, 0.99)
