# cython: language_level=3, freethreading_compatible=True, auto_pickle=False
# cython: binding=False, embedsignature=True, embedsignature.format=clinic
# cython: cdivision=True, wraparound=False, autotestdict=False
"""The compiled core of hotpool. docs/design.md explains how the parts fit."""

__all__ = [
    "AsyncCore", "AsyncLease", "BlockingCall", "BlockingDeque", "CancelToken", "KeyedAsyncCore",
    "KeyedThreadCore", "Lease", "PlainAsyncCore", "PlainThreadCore", "PoolCore", "PoolEvent",
    "TaskTimer", "ThreadCore", "after_fork", "drive", "now_ns", "open_pools", "own_fast_methods",
    "run_uncounted", "start_thread", "time_left",
]

# A file may use only what stands above it here. `make lint` checks that.

# Building blocks, which know nothing of pools
include "src/core/base/platform.pxi"
include "src/core/base/cpython.pxi"
include "src/core/base/values.pxi"
include "src/core/base/links.pxi"
include "src/core/base/table.pxi"
include "src/core/base/heap.pxi"
include "src/core/base/clock.pxi"
include "src/core/base/timing.pxi"
include "src/core/base/forks.pxi"
include "src/core/base/fork_gate.pxi"
include "src/core/base/members.pxi"
include "src/core/base/wait_queue.pxi"
include "src/core/base/gc_owner.pxi"

# The ledger: the only state machine, in plain C under one lock. First its parts,
include "src/core/ledger/records.pxi"
include "src/core/ledger/slots.pxi"
include "src/core/ledger/limits.pxi"
include "src/core/ledger/overload.pxi"
include "src/core/ledger/queue.pxi"
include "src/core/ledger/dispatch.pxi"
include "src/core/ledger/outage.pxi"
include "src/core/ledger/caches.pxi"
include "src/core/ledger/lock.pxi"
# and then the transitions, which take the lock
include "src/core/ledger/keys.pxi"
include "src/core/ledger/loans.pxi"
include "src/core/ledger/requests.pxi"
include "src/core/ledger/reservations.pxi"
include "src/core/ledger/refill.pxi"
include "src/core/ledger/budget.pxi"
include "src/core/ledger/readings.pxi"
include "src/core/ledger/maintenance.pxi"
include "src/core/ledger/controls.pxi"

# The runtimes: sleeping, waking and spawning, once for threads and once for asyncio
include "src/core/runtime/interface.pxi"
include "src/core/runtime/deadline.pxi"
include "src/core/runtime/threads.pxi"
include "src/core/runtime/task_parker.pxi"
include "src/core/runtime/asyncio.pxi"

# What a flow knows of its pool
include "src/core/context/upcalls.pxi"
include "src/core/context/state.pxi"
include "src/core/context/settings.pxi"
include "src/core/context/events.pxi"
include "src/core/context/sites.pxi"
include "src/core/context/snapshots.pxi"
include "src/core/context/shortage.pxi"
include "src/core/context/guard.pxi"
include "src/core/context/registry.pxi"

# The flows: the only lifecycle, which runs hooks between transitions
include "src/core/flows/hooks.pxi"
include "src/core/flows/operation.pxi"
include "src/core/flows/destroy.pxi"
include "src/core/flows/release.pxi"
include "src/core/flows/create.pxi"
include "src/core/flows/check.pxi"
include "src/core/flows/fill.pxi"
include "src/core/flows/sweep.pxi"
include "src/core/flows/clear.pxi"
include "src/core/flows/acquire.pxi"

# What Python sees
include "src/core/api/lease_state.pxi"
include "src/core/api/borrowing.pxi"
include "src/core/api/lease.pxi"
include "src/core/api/pool.pxi"
include "src/core/api/thread_pools.pxi"
include "src/core/api/async_pools.pxi"
include "src/core/api/task_timer.pxi"
include "src/core/api/capsule.pxi"

# BlockingDeque, which shares the building blocks and the thread runtime
include "src/core/deque/records.pxi"
include "src/core/deque/blocking_deque.pxi"
