/* What differs between platforms and builds of CPython. */
#include <Python.h>
#include <stdint.h>
#include <time.h>

/* The locked sections never call Python, so a GIL is already their lock. Without one, it is the
   system's lock, unlocked when zeroed. A PyMutex would not do: its waiter leaves the interpreter,
   and can be handed the lock and then stopped for good as Python exits. */
#ifndef Py_GIL_DISABLED
#define HP_HAS_GIL 1
typedef char hp_mutex;
#define hp_lock(mutex) ((void)(mutex))
#define hp_unlock(mutex) ((void)(mutex))
#elif defined(_WIN32)
#include <windows.h>
#define HP_HAS_GIL 0
typedef SRWLOCK hp_mutex;
#define hp_lock AcquireSRWLockExclusive
#define hp_unlock ReleaseSRWLockExclusive
#elif defined(__APPLE__)
#include <os/lock.h>
#define HP_HAS_GIL 0
typedef os_unfair_lock hp_mutex;
#define hp_lock os_unfair_lock_lock
#define hp_unlock os_unfair_lock_unlock
#else
#include <pthread.h>
#include <sched.h>
#define HP_HAS_GIL 0
typedef pthread_mutex_t hp_mutex;
static inline void hp_lock(hp_mutex *mutex) {
    for (int tries = 0; tries < 16; tries++) { /* a section is far shorter than a sleep */
        if (pthread_mutex_trylock(mutex) == 0) return;
        sched_yield();
    }
    pthread_mutex_lock(mutex);
}
#define hp_unlock pthread_mutex_unlock
#endif

/* What the per-thread caches need. With a GIL there are none. */
#if HP_HAS_GIL
#define HP_CACHE_COUNT 1
#define hp_publish(place, pointer) ((void)0)
#define hp_load_published(place) NULL
#else
#define HP_CACHE_COUNT 64
#define hp_publish _Py_atomic_store_ptr_release
#define hp_load_published _Py_atomic_load_ptr_acquire
#endif

/* Store `new_value` if the value is `old`, in one step, and return what it was. */
static inline int hp_compare_and_swap(int *place, int old, int new_value) {
#if HP_HAS_GIL
    if (*place != old) return *place;
    *place = new_value;
#else
    _Py_atomic_compare_exchange_int(place, &old, new_value);
#endif
    return old;
}

/* A lock that is seldom contended. Nobody is woken, so unlocking is a plain store. */
#if HP_HAS_GIL
#define hp_lock_flag(flag) ((void)0)
#define hp_unlock_flag(flag) ((void)0)
#else
static inline void hp_lock_flag(int *flag) {
    for (int tries = 0; hp_compare_and_swap(flag, 0, 1); tries += tries < 100) {
#ifdef _WIN32
        if (tries == 100) SwitchToThread();
#else
        if (tries == 100) usleep(20); /* its holder has lost the CPU */
#endif
    }
}
#define hp_unlock_flag(flag) _Py_atomic_store_int_release(flag, 0)
#endif

#if HP_HAS_GIL || PY_VERSION_HEX < 0x030E0000
#define hp_defer_reference_count(obj) ((void)(obj))
#else
#define hp_defer_reference_count PyUnstable_Object_EnableDeferredRefcount
#endif

/* A value that changes every hp_tick_ns(), and is far cheaper to read than the time. */
#if defined(__linux__)
#define HP_HAS_TICK 1
static inline int64_t hp_tick(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return ((int64_t)now.tv_sec << 30) | now.tv_nsec;
}
static inline int64_t hp_tick_ns(void) {
    struct timespec resolution;
    clock_getres(CLOCK_MONOTONIC_COARSE, &resolution);
    return resolution.tv_nsec;
}
#else
#define HP_HAS_TICK 0
#define hp_tick() 0
#define hp_tick_ns() 0
#endif

/* The time that the machine has spent suspended, where `perf_counter` leaves it out. */
#if defined(__linux__) || defined(__APPLE__)
static inline int64_t hp_suspended_ns(void) {
    struct timespec total, awake;
#ifdef __linux__
    clock_gettime(CLOCK_BOOTTIME, &total);
    clock_gettime(CLOCK_MONOTONIC, &awake);
#else
    clock_gettime(CLOCK_MONOTONIC_RAW, &total);
    clock_gettime(CLOCK_UPTIME_RAW, &awake);
#endif
    return (int64_t)(total.tv_sec - awake.tv_sec) * 1000000000 + total.tv_nsec - awake.tv_nsec;
}
#else
#define hp_suspended_ns() 0
#endif

#if defined(_MSC_VER)
#include <intrin.h>
static inline int hp_top_bit(uint64_t value) {
    unsigned long index;
    _BitScanReverse64(&index, value);
    return (int)index;
}
#define hp_likely(condition) (condition)
#define hp_unlikely(condition) (condition)
#else
#ifdef __OPTIMIZE__ /* at -O2, which many Pythons build with, `inline` alone is often declined */
#undef CYTHON_INLINE
#define CYTHON_INLINE inline __attribute__((always_inline))
#endif
#define hp_top_bit(value) (63 - __builtin_clzll(value))
#define hp_likely(condition) __builtin_expect(!!(condition), 1)
#define hp_unlikely(condition) __builtin_expect(!!(condition), 0)
#endif

/* Set by the sanitizer build, which checks the ledger each time its lock is released. */
#ifndef HOTPOOL_CHECKS
#define HOTPOOL_CHECKS 0
#endif

/* Where Ctrl-C may not break a lock wait, waits are cut into slices: on Windows, and while
   CPython built its locks on macOS from condition variables. In seconds. */
#if defined(_WIN32) || (defined(__APPLE__) && PY_VERSION_HEX < 0x030D0000)
#define HP_SIGNAL_CHECK_INTERVAL 0.1
#elif !HP_HAS_GIL /* a lock yields the CPU many times before it sleeps, and misses signals meanwhile */
#define HP_SIGNAL_CHECK_INTERVAL 1.0
#else
#define HP_SIGNAL_CHECK_INTERVAL 3600.0
#endif
