# The statistics' histograms, for the tasks of a WorkerPool.

def now_ns():
    """The clock that a TaskTimer reads."""
    return perf_counter_ns()


@cython.final
cdef class TaskTimer:
    """Times the tasks of one thread. Threads that shared a timer would contend for it."""

    cdef Mutex mutex  # against readers
    cdef Timing queue_times
    cdef Timing run_times
    cdef int64_t submitted
    cdef int64_t started
    cdef int64_t ended

    def __dealloc__(self):
        deallocate(self.queue_times.bins)
        deallocate(self.run_times.bins)

    def start(self, int64_t submitted, /):
        """A task starts, which was submitted at this reading of `now_ns`."""
        self.submitted, self.started = submitted, perf_counter_ns()
        self.add(&self.queue_times, self.started - submitted)

    def stop(self):
        """The task has ended."""
        self.ended = perf_counter_ns()
        self.add(&self.run_times, self.ended - self.started)

    def latest(self):
        """The queue time and the run time of the task that has just stopped, in seconds."""
        return (self.started - self.submitted) * 1e-9, (self.ended - self.started) * 1e-9

    cdef void add(self, Timing* timing, int64_t duration) noexcept:
        lock_mutex(&self.mutex)
        record_interval(timing, max(duration, 0), EXACT)
        unlock_mutex(&self.mutex)

    @staticmethod
    def combine(timers, /):
        """The queue times and the run times of all these timers, as two Timings."""
        cdef TaskTimer timer, combined = TaskTimer()
        cdef Summary queued, ran
        for timer in timers:
            lock_mutex(&timer.mutex)
            add_timing(&combined.queue_times, &timer.queue_times)
            add_timing(&combined.run_times, &timer.run_times)
            unlock_mutex(&timer.mutex)
        summarise(&combined.queue_times, 0, &queued)
        summarise(&combined.run_times, 0, &ran)
        return timing_from(&queued), timing_from(&ran)
