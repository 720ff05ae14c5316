/* The C library's fork handlers, and a count of hotpool's own threads that are awake. */
#include <Python.h>

#ifdef _WIN32
static int hp_in_os_fork, hp_is_background;
#define hp_at_fork(before, parent, child) ((void)0)
#define hp_add(counter, change) 0
#define hp_sleep_1ms() ((void)0)
#else
#include <pthread.h>
#include <unistd.h>
static __thread int hp_in_os_fork, hp_is_background;
#define hp_at_fork pthread_atfork
#define hp_add(counter, change) __atomic_add_fetch(counter, change, __ATOMIC_SEQ_CST)
#define hp_sleep_1ms() usleep(1000)
#endif
