# cython: language_level=3, freethreading_compatible=True, auto_pickle=False
# cython: binding=False, embedsignature=True, embedsignature.format=clinic
# cython: cdivision=True, wraparound=False, autotestdict=False
"""The compiled core of hotpool. docs/design.md explains how the parts fit."""

# Building blocks
include "src/core/platform.pxi"
include "src/core/links.pxi"
include "src/core/table.pxi"
include "src/core/heap.pxi"
include "src/core/timing.pxi"
include "src/core/room.pxi"
include "src/core/custody.pxi"
include "src/core/line.pxi"
include "src/core/forks.pxi"
include "src/core/background.pxi"

# The ledger: the only state machine, in plain C under one lock
include "src/core/ledger/records.pxi"
include "src/core/ledger/slots.pxi"
include "src/core/ledger/dispatch.pxi"
include "src/core/ledger/requests.pxi"
include "src/core/ledger/loans.pxi"
include "src/core/ledger/claims.pxi"
include "src/core/ledger/refill.pxi"
include "src/core/ledger/upkeep.pxi"
include "src/core/ledger/keys.pxi"
include "src/core/ledger/controls.pxi"

# The runtimes: the only part written twice
include "src/core/runtime/interface.pxi"
include "src/core/runtime/threads.pxi"
include "src/core/runtime/task_parker.pxi"
include "src/core/runtime/asyncio.pxi"

# The flows: the only lifecycle, which runs hooks between transitions
include "src/core/flows/hooks.pxi"
include "src/core/flows/errand.pxi"
include "src/core/flows/discard.pxi"
include "src/core/flows/create.pxi"
include "src/core/flows/lend.pxi"
include "src/core/flows/borrow.pxi"
include "src/core/flows/give_back.pxi"
include "src/core/flows/clear.pxi"
include "src/core/flows/sweep.pxi"

# What Python sees
include "src/core/api/settings.pxi"
include "src/core/api/events.pxi"
include "src/core/api/sites.pxi"
include "src/core/api/snapshots.pxi"
include "src/core/api/fork.pxi"
include "src/core/api/pool.pxi"
include "src/core/api/thread_pools.pxi"
include "src/core/api/borrowing.pxi"
include "src/core/api/async_pools.pxi"
include "src/core/api/lease.pxi"
include "src/core/api/guard.pxi"
include "src/core/api/blocking_deque.pxi"
