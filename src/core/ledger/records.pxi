# What the ledger records. Functions whose docstring says "Takes the lock" are the transitions;
# every other function of the ledger needs the lock held.

cdef enum State:
    IDLE
    TESTING  # keeps its place among the idle, but cannot be lent
    RESERVED  # granted to a waiter that has not woken yet
    NEW  # created; no hook has seen it
    PREPARING
    LENT
    RETURNING
    DOOMED
    DYING  # its destroy hook has been called
    CURSOR  # not an object: marks how far maintenance has come through a list

# The hooks, in the order in which they run.
cdef enum Step:
    VALIDATE_NEW = 1
    ACTIVATE = 2
    VALIDATE_BORROWED = 4
    VALIDATE_RETURNED = 8
    VALIDATE_IDLE = 16
    PASSIVATE = 32

cdef enum Reason:
    KEEP
    INVALIDATED
    BLOCK_RAISED
    FAILED_NEW  # this and the next five follow the order of Step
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
    ABANDONED
    DROPPED
    REPLACED
    CLEARED
    RETIRED
    POOL_CLOSED
    REASON_COUNT

cdef tuple REASON_NAMES = (
    None, "invalidated", "exception", "validate_on_create", "activate", "validate_on_borrow",
    "validate_on_return", "validate_while_idle", "passivate", "interrupted", "max_size",
    "max_idle", "idle_timeout", "hard_idle_timeout", "max_lifetime", "max_uses",
    "eviction_policy", "low_memory", "abandoned", "dropped", "replaced", "cleared", "retired",
    "closed",
)

cdef enum Count:
    IDLE_OBJECTS
    WAITING
    SIZE  # every slot, and every permit to create
    DESTROYING
    BORROWED
    RETURNED
    STOCKING  # being made ahead of demand
    TENDING  # being tested or destroyed by maintenance
    CREATING
    DELAYED  # borrows with an entry in the wait timing; the others waited no time
    CREATED
    DETACHED
    TIMEOUTS
    REFUSALS
    CREATE_FAILURES
    DESTROYED  # the first of one count per Reason

cdef enum Interval:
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
    int borrow_steps
    int return_steps
    int new_steps
    int stock_steps
    int idle_steps
    bint caps_idle  # there is a max_idle, in total or per key
    bint ages  # one of the next three is set
    int64_t max_lifetime
    int64_t max_uses
    int64_t hard_idle_timeout
    int64_t jitter_step  # one 65,536th of the widest shortening of a lifetime
    int64_t validate_after
    int64_t timeout
    int64_t max_waiters
    int64_t max_creating
    int64_t max_validate_attempts
    int64_t idle_timeout
    int64_t min_idle_time
    int64_t leak_after
    int64_t abandon_after
    bint has_policy
    bint create_in_background
    bint track_borrows
    bint guard

cdef struct Slot:
    Link link  # in the root's idle list or the lent list; first, so that a Link* is a Slot*
    Link in_key  # in its key's idle list
    Entry entry  # the code is the object's address, and an owned reference to it
    Bucket* bucket
    int64_t since  # when its current interval began
    uint32_t generation
    uint8_t state
    uint8_t accuracy
    uint8_t leased
    uint8_t leak_reported
    int64_t loans
    int64_t serial  # tells this loan from every other in the ledger
    int64_t touched
    int64_t born
    PyObject* site  # owned; where its latest tracked loan began
    uint16_t jitter
    uint8_t reason
    uint8_t upkeep  # STOCKING or TENDING while it is counted there

# A plain pool is its ledger's root bucket. A keyed pool has a bucket for each key, and every
# count of a key is counted again in the root.
cdef struct Bucket:
    Timing timings[<int>NO_INTERVAL]  # what a loan touches starts here, in the last two,
    Entry entry  # the code is the key's hash
    PyObject* key  # owned
    Ledger* ledger
    Bucket* root  # NULL in the root itself
    Limits* limits
    Link idle  # longest idle first
    int64_t serial
    int pins  # flows that hold a pointer to it
    bint warm  # min_idle applies
    int64_t counts[<int>DESTROYED + <int>REASON_COUNT]  # and ends in the first few of these
    Link queue  # longest waiting first
    HeapNode turn
    Link needy
    int64_t refill_round
    int64_t retry_at
    int failed_refills

cdef struct Ledger:
    Room room
    bint gated  # closed, paused or not started: no borrow may take the short path
    bint closed
    bint paused
    bint started
    bint keyed
    bint has_shrunk  # a max_size was lowered, so there may be too many objects
    bint fixed  # objects are never destroyed
    bint inherited  # a parent process's: its objects are neither touched nor released
    bint refill_wanted
    bint refill_requested
    uint32_t generation
    Clock clock
    Link lent  # oldest loan first
    Table slots
    Settings settings
    Bucket root
    Table keys
    int64_t keys_made
    Entry* dead_keys  # out of the table, waiting for their keys to be released
    HeapNode* ready  # buckets with a waiter and an idle object
    HeapNode* wanting  # buckets with a waiter and room of their own to create
    int64_t replacing  # permits that will take over the place of a doomed slot
    Link needy  # buckets that have been short of min_idle
    int64_t refill_rounds
    int64_t next_overdue  # no loan can be abandoned before then
    Slot idle_cursor
    Slot lent_cursor
    Ledger* forked_from

# What one flow owns, and must give up however it ends.
cdef struct Claim:
    Bucket* bucket  # pinned
    Slot* slot
    bint permit  # the right to create one object; with a slot, in that slot's place
    bint stocking
    bint fresh  # the slot's object was created for this flow
    uint32_t generation
    int steps  # hooks still to run
    int step  # the hook last called

cdef enum Standing:
    FREE
    QUEUED
    ASIDE  # waiting for a helper that creates or destroys on its behalf
    GRANTED

cdef struct Request:
    Waiter waiter  # first, so that a Waiter* is a Request*
    Claim claim
    Standing standing
    int64_t arrived
    bint impatient  # timeout=0
    bint awake

# What a transition tells the flow about a loan that begins or ends.
cdef struct Loan:
    PyObject* obj  # a new reference, when it begins
    PyObject* key  # a new reference, when it ends in a keyed pool with listeners
    int64_t serial
    int64_t duration  # of the wait, or of the hold


cdef inline void lock(Ledger* ledger) noexcept nogil:
    lock_mutex(&ledger.room.mutex)


cdef inline void unlock(Ledger* ledger) noexcept nogil:
    unlock_mutex(&ledger.room.mutex)


cdef inline PyObject* object_in(Slot* slot) noexcept nogil:
    return <PyObject*>slot.entry.code


cdef inline Slot* slot_of(Entry* entry) noexcept nogil:
    return <Slot*>(<Link*>entry - 2)


cdef inline Bucket* bucket_of(Entry* entry) noexcept nogil:
    return <Bucket*>(<Timing*>entry - <int>NO_INTERVAL)


cdef inline Bucket* bucket_of_turn(HeapNode* turn) noexcept nogil:
    cdef Bucket layout
    return <Bucket*>(<char*>turn - (<char*>&layout.turn - <char*>&layout))


cdef inline Bucket* bucket_of_needy(Link* needy) noexcept nogil:
    return bucket_of_turn(<HeapNode*>needy - 1)
