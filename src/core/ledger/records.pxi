# What the ledger records. Each function of the ledger says which of three kinds it is:
# "Takes the lock" (a transition), "Needs the lock" (a part of one) or "No lock".

# A slot is the ledger's record of one object, and takes up one place under `max_size`.
cdef enum SlotState:
    IDLE
    TESTING  # maintenance is checking it; it keeps its place among the idle, but cannot be lent
    RESERVED  # granted to a waiter that has not woken yet
    NEW  # created; no other hook has seen it
    PREPARING  # the hooks of a borrow are running
    LENT
    RETURNING  # the hooks of a return are running
    MARKED  # to be destroyed
    DESTROYING  # its destroy hook has been called
    SET_ASIDE  # a member of a fixed set that failed; like TESTING, until `retry_at`
    CURSOR  # not an object: marks how far maintenance has come through a list
    CACHED  # in no list; a Cache has its true state

# The hooks between create and destroy, as bits, in the order in which they run.
cdef enum:
    NO_HOOK = -1  # these two are not bits, and only say where a failure came from
    CREATE_HOOK = 0
    VALIDATE_NEW = 1
    ACTIVATE = 2
    VALIDATE_BORROWED = 4
    VALIDATE_RETURNED = 8
    VALIDATE_IDLE = 16
    PASSIVATE = 32

# Why an object is destroyed.
cdef enum Reason:
    KEEP
    INVALIDATED
    BLOCK_FAILED
    FAILED_NEW  # this and the next five follow the order of the hooks
    FAILED_ACTIVATE
    FAILED_BORROWED
    FAILED_RETURNED
    FAILED_IDLE
    FAILED_PASSIVATE
    INTERRUPTED
    OVER_MAX_SIZE
    OVER_MAX_IDLE
    IDLE_TIMEOUT
    HARD_IDLE_TIMEOUT
    MAX_LIFETIME
    MAX_USES
    POLICY
    LOW_MEMORY
    OWED_TO_BUDGET
    ABANDONED
    DROPPED
    REPLACED
    CLEARED
    RETIRED
    POOL_CLOSED
    REASON_COUNT

cdef tuple DESTROY_REASONS = (
    "invalidated", "exception", "validate_on_create", "activate", "validate_on_borrow",
    "validate_on_return", "validate_while_idle", "passivate", "interrupted", "max_size",
    "max_idle", "idle_timeout", "hard_idle_timeout", "max_lifetime", "max_uses",
    "eviction_policy", "low_memory", "budget", "abandoned", "dropped", "replaced", "cleared",
    "retired", "closed",
)

# The counts of a sub-pool.
cdef enum:
    NUM_IDLE
    NUM_WAITING
    NUM_PLACES  # taken under `max_size`: every slot, and every permit to create
    NUM_DESTROYING
    NUM_BORROWED
    NUM_RETURNED
    NUM_FILLING  # being made ahead of demand
    NUM_IN_MAINTENANCE  # being tested or destroyed by maintenance
    NUM_CREATING
    NUM_CREATORS  # of NUM_WAITING: those for whom a create is running in the background
    NUM_URGENT  # loans to a priority above 0
    NUM_DELAYED  # borrows with an entry in the wait timing; the others waited no time
    NUM_CREATED
    NUM_DETACHED
    NUM_TIMEOUTS
    NUM_REFUSALS
    NUM_CANCELLED
    NUM_SHED
    NUM_PASSED_OVER
    NUM_CREATE_FAILURES
    NUM_DESTROYED  # the first of one count for each Reason

# The timings of a sub-pool.
cdef enum:
    CREATE_TIME
    WAIT_TIME
    HOLD_TIME
    IDLE_TIME
    NO_INTERVAL

cdef struct Limits:
    int64_t max_size
    int64_t max_idle
    int64_t min_idle

# PoolConfig in C: durations in nanoseconds, None as UNLIMITED.
cdef struct Settings:
    Limits total
    Limits per_key
    bint lifo
    bint fair
    int borrow_hooks
    int return_hooks
    int new_hooks
    int fill_hooks
    int idle_hooks
    bint caps_idle  # there is a max_idle, in total or per key
    bint ages  # one of the next three is set
    int64_t max_lifetime
    int64_t max_uses
    int64_t hard_idle_timeout
    int64_t jitter_step  # one 65,536th of the widest shortening of a lifetime
    int64_t validate_after
    int64_t timeout
    int64_t target_wait
    int64_t reserved
    int64_t create_grace
    int64_t check_timeout
    int64_t max_waiters
    int64_t max_creating
    int64_t max_validate_attempts
    int64_t idle_timeout
    int64_t min_idle_time
    int64_t leak_after
    int64_t abandon_after
    bint has_policy
    bint create_in_background
    bint validate_has_deadline  # `time_left()` works in the `validate` of a borrow
    bint destroy_blocks  # there is a hook, and it would hold up the thread that calls it
    bint track_borrows
    bint guard

cdef struct Slot:
    Link link  # in the root's idle list, the lent list or the marked list
    Link key_link  # in its key's idle list
    Entry entry  # the code is the object's address, and an owned reference to it
    SubPool* subpool
    int64_t since  # when its current interval began
    uint32_t generation  # it is out of date if its sub-pool's differs
    uint8_t state
    uint8_t accuracy  # of `since`
    uint8_t leased
    uint8_t leak_reported
    uint8_t urgent  # its loan is counted in NUM_URGENT
    uint8_t just_validated  # for a borrower that left, so the next need not wait for it again
    uint8_t failed  # a member of a fixed set that is to go last in line
    uint32_t failures_seen  # it is suspect if its sub-pool's `failures` differ
    void* holder  # the `current_caller` of its loan, if that is known
    int64_t waited  # how long that borrower had to wait
    int64_t loans
    int64_t serial  # tells this loan from every other in the ledger
    int64_t touched
    int64_t born
    PyObject* site  # owned; where its latest tracked loan began
    PyObject* share  # owned; what it took from the pool's budget, if there is one
    uint16_t jitter
    uint8_t reason
    uint8_t counted_as  # NUM_FILLING or NUM_IN_MAINTENANCE while it is counted there

# What a sub-pool knows of the load on it. See overload.pxi.
cdef struct Load:
    int64_t patience  # how long callers wait before they give up, during an episode; else 0
    int64_t began  # the episode
    int64_t borrowed_before
    int64_t last_give_up
    int64_t ignore_before  # callers that arrived before then start no episode
    int64_t queue_began
    int64_t emptied_by_shedding

# A plain pool is its ledger's root sub-pool. A keyed pool has a sub-pool for each key, and every
# count of a key is counted again in the root. The fields that a loan touches lie side by side.
cdef struct SubPool:
    Timing timings[NO_INTERVAL]
    Entry entry  # the code is the key's hash
    PyObject* key  # owned
    Ledger* ledger
    SubPool* root  # NULL in the root itself
    Limits* limits
    Link idle  # longest idle first
    int64_t number  # in order of creation
    int pins  # flows that hold a pointer to it
    bint keeps_min_idle
    uint32_t generation
    uint32_t failures  # how many of its objects have been found broken
    int64_t counts[NUM_DESTROYED + <int>REASON_COUNT]
    HeapNode* queue  # its waiters, the next to be served on top
    HeapNode* creators  # likewise, those for whom a create is running
    HeapNode node  # in the ledger's `can_lend` or `can_create`
    Link refill_link
    int64_t refill_round
    int64_t refill_at  # after a failure, no refill before then
    int failed_refills
    int64_t refill_ends_by  # the latest refill is taken to hang after then; 0 once it has ended
    Load load
    PyObject* create_error  # owned; while its latest create has failed
    int64_t retry_at  # no create, and no member that is set aside, before then; or 0
    int64_t failing_since  # during an outage; else 0. The rest is also for outage.pxi
    int64_t last_failure
    int64_t last_loan
    int64_t borrowed_at_last_loan
    Link outage_link
    Link held_link  # in the ledger's `held_back`

# One thread's front to the ledger, where there is no GIL. See caches.pxi.
cdef struct Cache:
    int mutex  # for `lock_flag`
    Slot* slot  # or NULL; changed only under both this mutex and the ledger's
    Slot* last_returned  # only ever compared, so it may have been freed
    PyObject* key
    size_t key_code
    int64_t serial
    Clock clock
    Slot copy  # worked on in its place, since slots lie close together in memory
    SubPool tally  # the counts and timings that its sub-pool has yet to get

# The background jobs that the ledger asks for, as bits.
cdef enum:
    REFILL_JOB = 1
    DESTROY_JOB = 2

cdef struct Ledger:
    WaitQueue waits
    bint blocks_short_path  # closed, paused or not started
    bint closed
    bint paused
    bint started
    bint keyed
    bint has_shrunk  # a max_size was lowered, so there may be too many objects
    bint fixed  # objects are never destroyed
    bint inherited  # a parent process's: its objects are neither touched nor released
    int jobs_wanted  # deferred: the Python layer is yet to be asked for them
    int jobs_requested  # and they are yet to start
    int64_t owed  # returned objects that are to be destroyed, for the budget
    Clock clock
    Link lent  # oldest loan first
    Table slots
    Settings settings
    SubPool root
    Table keys
    int64_t keys_made
    Entry* dead_keys  # deferred: out of the table, with their keys yet to be released
    HeapNode* can_lend  # sub-pools with a waiter and an idle object
    HeapNode* can_create  # sub-pools with a waiter and capacity of their own
    HeapNode* passed_over  # waiters, by when they get their places back
    Link outages  # sub-pools, by their latest failure
    Link marked  # slots that borrowers left for a background job to destroy
    Link held_back  # sub-pools that the budget has refused
    int64_t allowances  # how often the budget has said to ask again
    int64_t replacing  # permits that will take over the place of a marked slot
    Link to_refill  # sub-pools that have been short of min_idle
    int64_t refill_rounds
    int64_t next_overdue  # no loan can be abandoned before then
    Slot idle_cursor
    Slot lent_cursor
    Ledger* forked_from
    uint64_t full_caches  # a bit for each
    int64_t recalled  # the tick in which a borrow last recalled them
    int caches_made
    Cache* caches[CACHE_COUNT]

# What one flow owns, and must give up however it ends.
cdef struct Reservation:
    SubPool* subpool  # kept alive by a pin, or else by the slot
    Slot* slot
    bint permit  # the right to create one object; with a slot, in that slot's place
    bint filling  # the permit is for an object ahead of demand
    bint is_new  # the slot's object was created for this borrower
    bint is_prepared  # it has passed the hooks of a borrow
    uint32_t generation  # when the permit was given
    int hooks  # still to run
    int hook  # the last that was called

cdef enum RequestState:
    OUTSIDE  # it has not asked, or has taken what it was granted
    QUEUED
    DELEGATED  # out of the queue, while a hook runs on its behalf
    GRANTED
    SHED  # refused for `target_wait`

# A borrower that has left the short path.
cdef struct Request:
    Waiter waiter
    HeapNode node  # in its sub-pool's queue
    HeapNode passed_node  # in the ledger's `passed_over`
    Reservation reservation
    RequestState state
    int64_t arrived  # by the ledger's clock
    int64_t ask_again_at  # likewise; the ledger may have another answer then
    int priority
    int creates  # running in the background for it
    int checks  # likewise
    bint was_admitted  # so `max_waiters` no longer applies
    bint was_passed_over
    bint prefers_create  # the idle object that it got is slow to check, and so may the others be
    bint no_wait  # timeout=0
    bint is_asking  # it holds the lock, so it is awake

# What a borrower asks for, besides its key.
cdef struct Terms:
    int64_t timeout
    int priority
    bint leased  # only its lease may release it

# What a transition tells the flow about a loan that begins or ends.
cdef struct Loan:
    PyObject* obj  # a new reference, when it begins
    PyObject* key  # a new reference, when it ends in a keyed pool with listeners
    int64_t serial
    int64_t duration  # of the wait, or of the hold


# From an embedded field to its record. No lock.

cdef inline Slot* slot_of_link(Link* link) noexcept nogil:
    cdef Slot any
    return <Slot*>record_of(link, &any.link, &any)


cdef inline Slot* slot_of_key_link(Link* link) noexcept nogil:
    cdef Slot any
    return <Slot*>record_of(link, &any.key_link, &any)


cdef inline Slot* slot_of_entry(Entry* entry) noexcept nogil:
    cdef Slot any
    return <Slot*>record_of(entry, &any.entry, &any)


cdef inline SubPool* subpool_of_entry(Entry* entry) noexcept nogil:
    cdef SubPool any
    return <SubPool*>record_of(entry, &any.entry, &any)


cdef inline SubPool* subpool_of_node(HeapNode* node) noexcept nogil:
    cdef SubPool any
    return <SubPool*>record_of(node, &any.node, &any)


cdef inline SubPool* subpool_of_refill_link(Link* link) noexcept nogil:
    cdef SubPool any
    return <SubPool*>record_of(link, &any.refill_link, &any)


cdef inline SubPool* subpool_of_outage_link(Link* link) noexcept nogil:
    cdef SubPool any
    return <SubPool*>record_of(link, &any.outage_link, &any)


cdef inline SubPool* subpool_of_held_link(Link* link) noexcept nogil:
    cdef SubPool any
    return <SubPool*>record_of(link, &any.held_link, &any)


cdef inline Request* request_of_passed_node(HeapNode* node) noexcept nogil:
    cdef Request any
    return <Request*>record_of(node, &any.passed_node, &any)


cdef inline Request* request_of_node(HeapNode* node) noexcept nogil:
    cdef Request any
    return <Request*>record_of(node, &any.node, &any)


cdef inline Request* request_of_waiter(Waiter* waiter) noexcept nogil:
    cdef Request any
    return <Request*>record_of(waiter, &any.waiter, &any)


cdef inline PyObject* object_in(Slot* slot) noexcept nogil:
    return <PyObject*>slot.entry.code
