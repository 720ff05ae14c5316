# An intrusive pairing heap, smallest rank on top.
# A join takes O(1) time, and leaving takes O(log n) on average.

cdef struct Rank:
    int64_t level
    int64_t time  # decides within a level

cdef struct HeapNode:
    HeapNode** heap  # NULL outside any heap
    HeapNode* child
    HeapNode* next
    HeapNode* previous  # the parent, for a first child
    Rank rank


cdef inline bint precedes(Rank one, Rank other) noexcept nogil:
    return one.level < other.level or (one.level == other.level and one.time < other.time)


cdef inline bint same_rank(Rank one, Rank other) noexcept nogil:
    return one.level == other.level and one.time == other.time


cdef HeapNode* meld(HeapNode* top, HeapNode* other) noexcept nogil:
    """Join two trees, either of which may be NULL."""
    if top == NULL or other == NULL:
        return other if top == NULL else top
    if precedes(other.rank, top.rank):
        top, other = other, top
    other.previous = top
    other.next = top.child
    if top.child != NULL:
        top.child.previous = other
    top.child = other
    return top


cdef HeapNode* meld_siblings(HeapNode* first) noexcept nogil:
    cdef HeapNode* pairs = NULL
    cdef HeapNode* tree = NULL
    cdef HeapNode* pair
    cdef HeapNode* rest
    while first != NULL:
        rest = NULL if first.next == NULL else first.next.next
        pair = meld(first, first.next)
        pair.next = pairs
        pairs = pair
        first = rest
    while pairs != NULL:
        rest = pairs.next
        tree = meld(tree, pairs)
        pairs = rest
    return tree


cdef void join_heap(HeapNode** heap, HeapNode* node, Rank rank) noexcept nogil:
    node.heap = heap
    node.child = NULL
    node.rank = rank
    heap[0] = meld(heap[0], node)


cdef void leave_heap(HeapNode* node) noexcept nogil:
    cdef HeapNode** heap = node.heap
    if heap == NULL:
        return
    node.heap = NULL
    if heap[0] == node:
        heap[0] = NULL
    else:
        if node.previous.child == node:
            node.previous.child = node.next
        else:
            node.previous.next = node.next
        if node.next != NULL:
            node.next.previous = node.previous
    heap[0] = meld(heap[0], meld_siblings(node.child))
