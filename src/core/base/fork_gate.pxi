# Keeps hotpool's own threads away from the GIL during a fork in C. Nothing repairs the GIL after
# such a fork, so the child would hang on a thread that held it, or even waited for it.

cdef extern from "forks.h" nogil:
    bint is_background "hp_is_background"  # of this thread
    int add_atomically "hp_add" (int* counter, int change)
    void sleep_a_millisecond "hp_sleep_1ms" ()

cdef extern from "Python.h" nogil:
    void* PyGILState_GetThisThreadState()
    bint PyGILState_Check()
    void* PyEval_GetGlobals()
    PyThreadState* PyEval_SaveThread()
    void PyEval_RestoreThread(PyThreadState* state)

cdef enum:
    LONGEST_FORK_DELAY_MS = 1000  # a hook that takes longer is blocked, and so has no GIL

cdef int awake_threads = 0
cdef int forking_threads = 0


cdef inline void note_asleep() noexcept nogil:
    if is_background:
        add_atomically(&awake_threads, -1)


cdef inline void note_awake() noexcept nogil:
    """Call it before taking the GIL. Each side counts itself before it looks at the other."""
    while is_background:
        add_atomically(&awake_threads, 1)
        if not add_atomically(&forking_threads, 0):
            return
        add_atomically(&awake_threads, -1)
        sleep_a_millisecond()


def run_uncounted(function):
    """Make a call that may block for good, such as `accept`, without holding forks up."""
    note_asleep()
    try:
        return function()
    finally:
        add_atomically(&awake_threads, is_background)


cdef void before_fork() noexcept nogil:
    cdef PyThreadState* state = NULL
    cdef int delay
    add_atomically(&forking_threads, 1)
    if in_os_fork or is_background or PyGILState_GetThisThreadState() == NULL:
        return
    if PyGILState_Check():
        if PyEval_GetGlobals() != NULL:
            return  # Python code is starting a subprocess
        state = PyEval_SaveThread()
    for delay in range(LONGEST_FORK_DELAY_MS):
        if not add_atomically(&awake_threads, 0):
            break
        sleep_a_millisecond()
    sleep_a_millisecond()  # for a thread that has just stopped counting itself
    if state != NULL:
        PyEval_RestoreThread(state)


cdef void after_fork_in_parent() noexcept nogil:
    add_atomically(&forking_threads, -1)


cdef void after_fork_in_child() noexcept nogil:
    global awake_threads, forking_threads
    awake_threads, forking_threads = is_background, 0


at_fork(before_fork, after_fork_in_parent, after_fork_in_child)
