/* The threads' caches in front of the ledger: src/core/ledger/caches.pxi. Run it with `make model`.
 *
 * Each inline stands for the function of the same name. Threads borrow and release without bound,
 * and may stop for ever between loans, even with a slot in their cache. So a waiter that is never
 * woken ends as a deadlock, which spin reports. The other properties are assertions.
 *
 * Whatever depends on time or history is a free choice: an object's age, `last_returned`, which
 * idle slot is the newest and whether a waiter may be overtaken. Waiters rank by thread number.
 * Left out: keys, hooks, creation, timeouts, forks, stale releases and weak memory ordering.
 *
 * `atomic` joins steps under one mutex, to keep the search small. Each MUTANT_ name breaks the
 * protocol in one way, and spin must reject it.
 */

/* spec/check.sh sets THREADS (2, or 3 to share a cache), SLOTS (1 or 2) and OPERATORS (0 or 1). */
#define NONE 2  /* as a slot */

mtype = { IDLE, LENT, CACHED, RESERVED, DESTROYED };

/* Under the ledger's mutex. A set of threads is a mask. */
bool ledger_mutex, closed;
mtype state[2] = IDLE;
short loans_out;
byte queued, notified, has_parker, to_wake;
byte granted[3] = NONE;

/* Under a cache's mutex while `cached` names a slot, and otherwise under the ledger's. */
bool cache_mutex[2];
byte cached[2] = NONE;
mtype copy[2] = IDLE;
short tally[2];  /* borrowed less returned */

byte woken;  /* the parkers */
bool on_loan[2];  /* the truth, which only the assertions read */

#define ME (1 << me)
#define FIRST_WAITER (queued & -queued)
#define HAS_IDLE (state[0] == IDLE || state[1] == IDLE)
#define CAN_SERVE (queued && HAS_IDLE && !closed)
#define IS_IN_ONE_PLACE(s) ( \
    (state[s] == CACHED) == (cached[0] == s) + (cached[1] == s) && \
    (state[s] == RESERVED) == (granted[0] == s) + (granted[1] == s) + (granted[2] == s))

inline lock_mutex(mutex) { atomic { !mutex -> mutex = true } }

inline begin_loan(s, its_state, count) {
    assert(!on_loan[s]);  /* no object is lent twice */
    assert(!closed);  /* nothing is lent after close */
    on_loan[s] = true; its_state = LENT; count++
}

inline close_loan(s, its_state, count) {
    assert(its_state == LENT);
    on_loan[s] = false; its_state = IDLE; count--
}

inline find_idle(s) {
    if
    :: state[0] == IDLE -> s = 0
    :: state[1] == IDLE -> s = 1
    :: else -> s = NONE
    fi
}

inline recall(c, only_if_idle) {
    if
    :: cached[c] == NONE
    :: atomic {
            cached[c] != NONE ->
#ifndef MUTANT_RECALL_WITHOUT_MUTEX
            lock_mutex(cache_mutex[c]);
#endif
            if
            :: only_if_idle && copy[c] != IDLE
            :: else -> recalled = cached[c]; cached[c] = NONE
            fi;
#ifndef MUTANT_RECALL_WITHOUT_MUTEX
            cache_mutex[c] = false
#endif
        };
        atomic {  /* without the cache's mutex, so its thread may be running again */
            if
            :: recalled == NONE
            :: else ->
                state[recalled] = copy[c];
#ifndef MUTANT_TALLY_NOT_MOVED
                loans_out = loans_out + tally[c];
#endif
                tally[c] = 0; copy[c] = IDLE; recalled = NONE
            fi
        }
    fi
}

inline recall_all() { recall(1, false); recall(0, false) }
inline lock_without_recall() { lock_mutex(ledger_mutex) }
inline lock() { lock_without_recall(); recall_all() }

inline unlock() {
    assert(IS_IN_ONE_PLACE(0) && IS_IN_ONE_PLACE(1));  /* no slot is lost */
    assert(loans_out == (state[0] == LENT) + (state[1] == LENT));  /* loans are lent slots */
    assert(!queued || (cached[0] == NONE && cached[1] == NONE));  /* none cached while one waits */
    assert(!CAN_SERVE || (FIRST_WAITER & notified));  /* who could be served has been told */
    ledger_mutex = false
}

inline notify(threads) {
    to_wake = to_wake | (threads & ~notified & has_parker);
    notified = notified | threads
}

inline wake_notified() {
    do
    :: !to_wake -> break
    :: else ->
        atomic { !ledger_mutex -> waking = to_wake & -to_wake; to_wake = to_wake & ~waking };
        atomic { woken = woken | waking; waking = 0 }
    od
}

/* `asking` is the waiter that is running this, if any. */
inline dispatch(asking) {
    do
    :: CAN_SERVE ->
        notify((FIRST_WAITER & ~asking));
        if
        :: FIRST_WAITER != asking -> break  /* it may be overtaken */
        :: find_idle(granted[FIRST_WAITER >> 1]);
           state[granted[FIRST_WAITER >> 1]] = RESERVED;
           queued = queued & ~FIRST_WAITER
        fi
    :: else -> break
    od
}

inline take_cached(c) {
    atomic {
#ifndef MUTANT_TAKE_WITHOUT_MUTEX
        lock_mutex(cache_mutex[c]);
#endif
        if
        :: cached[c] != NONE && copy[c] == IDLE -> slot = cached[c]
        :: true  /* nothing is there, or it is too old */
        fi
    };
    atomic {
        if
        :: slot != NONE -> begin_loan(slot, copy[c], tally[c])
        :: else
        fi;
#ifndef MUTANT_TAKE_WITHOUT_MUTEX
        cache_mutex[c] = false
#endif
    }
}

inline return_cached(c) {
    atomic {
        lock_mutex(cache_mutex[c]);
        if
        :: cached[c] == slot && copy[c] == LENT -> done = true
        :: true  /* it is not there, or it is too old */
        fi
    };
    atomic {
        if
        :: done -> close_loan(slot, copy[c], tally[c]); slot = NONE; done = false
        :: else
        fi;
        cache_mutex[c] = false
    }
}

#ifdef MUTANT_CACHE_WHILE_ONE_WAITS
#define MAY_CACHE true
#else
#define MAY_CACHE (!queued)
#endif

inline cache_slot(c) {
    recall(c, true);
    if
    :: atomic {
#ifndef MUTANT_CACHE_OVERWRITTEN
        cached[c] == NONE &&
#endif
        MAY_CACHE && !cache_mutex[c] ->
        cached[c] = slot; copy[c] = IDLE; state[slot] = CACHED; slot = NONE
    }
    :: true  /* refused, or it is not the one that this thread returned last */
    fi
}

inline take_idle() {
    lock_without_recall();
    if
    :: HAS_IDLE
    :: recall_all()  /* nothing is idle, or the borrow has a priority */
    fi;
    atomic {
        if
        :: HAS_IDLE && !closed -> find_idle(slot); begin_loan(slot, state[slot], loans_out)
        :: !HAS_IDLE || closed || queued  /* a waiter may have the better right */
        fi;
        dispatch(0);
        unlock()
    }
}

inline end_loan(c) {
    return_cached(c);
    if
    :: slot == NONE
    :: else ->
        lock_without_recall();
        if
#ifndef MUTANT_RELEASE_WITHOUT_RECALL
        :: state[slot] == CACHED -> recall_all()
#endif
        :: else
        fi;
        atomic { close_loan(slot, state[slot], loans_out) };
        if
        :: closed -> atomic { state[slot] = DESTROYED; slot = NONE }
        :: else -> cache_slot(c)
        fi;
        atomic { slot = NONE; dispatch(0); unlock() }
    fi
}

inline ask() {
#ifdef MUTANT_ASK_WITHOUT_RECALL
    lock_without_recall();
#else
    lock();
#endif
    atomic {
        notified = notified & ~ME;
        dispatch(ME);
        if
        :: !closed && !(queued & ME) && granted[me] == NONE ->  /* admit */
            if
            :: HAS_IDLE -> find_idle(granted[me]); state[granted[me]] = RESERVED
            :: !HAS_IDLE || queued -> queued = queued | ME
            fi;
            dispatch(ME)
        :: else
        fi;
        done = closed || granted[me] != NONE;
        unlock()
    }
}

inline sleep() {
    if
    :: has_parker & ME
    :: else ->  /* set_parker */
        lock();
        atomic {
            has_parker = has_parker | ME;
#ifndef MUTANT_EARLY_NOTICE_LOST
            woken = woken | (notified & ME);
#endif
            unlock()
        }
    fi;
    atomic { woken & ME -> woken = woken & ~ME }
}

/* `lend_prepared` and `withdraw`, in one transition. */
inline finish_borrow() {
    lock();
    atomic {
        if
        :: granted[me] == NONE
        :: granted[me] != NONE && closed -> state[granted[me]] = DESTROYED
        :: else -> slot = granted[me]; begin_loan(slot, state[slot], loans_out)
        fi;
        granted[me] = NONE; done = false;
        queued = queued & ~ME; notified = notified & ~ME; has_parker = has_parker & ~ME;
        to_wake = to_wake & ~ME; woken = woken & ~ME;
        unlock()
    }
}

proctype thread(byte me) {
    byte slot = NONE, recalled = NONE, waking, releaser;
    bool done;
    do
    :: break
    :: take_cached(me % 2);
       if
       :: slot == NONE -> take_idle(); wake_notified()
       :: else
       fi;
       if
       :: slot == NONE ->
           do
           :: ask(); wake_notified();
              if
              :: done -> break
              :: else -> sleep()
              fi
           od;
           finish_borrow()
       :: else
       fi;
       if
       :: slot == NONE -> break  /* the pool is closed */
       :: atomic { slot != NONE -> releaser = 0 }  /* any thread may release the loan */
       :: atomic { slot != NONE -> releaser = 1 }
       fi;
       end_loan(releaser);
       releaser = 0;
       wake_notified()
    od
}

/* Statistics, maintenance and `close`: whatever takes the full lock. */
proctype operator() {
    byte recalled = NONE, waking;
    do
    :: break
    ::
#ifdef MUTANT_STATS_WITHOUT_RECALL
       lock_without_recall();
#else
       lock();
#endif
       atomic {
           assert(loans_out == on_loan[0] + on_loan[1]);  /* the counts are exact */
           assert((state[0] == LENT) == on_loan[0] && (state[1] == LENT) == on_loan[1]);
           unlock()
       }
    ::
#ifdef MUTANT_CLOSE_WITHOUT_RECALL
       lock_without_recall();
#else
       lock();
#endif
       atomic { closed = true; notify(queued); unlock() };
       wake_notified();
       break
    od
}

init {
    atomic {
        state[1] = (SLOTS == 2 -> IDLE : DESTROYED);
        run thread(0); run thread(1);
#if OPERATORS == 1
        run operator();
#endif
#if THREADS == 3
        run thread(2)
#endif
    }
}
