# The intrusive deque behind every list in the core: a ring through a head Link.
# A record joins by embedding a Link, so no operation allocates or fails.

cdef struct Link:
    Link* next
    Link* previous


cdef inline void* record_of(void* field, void* same_field, void* of_record) noexcept nogil:
    """The record that holds `field`, worked out from where that field is in any other record."""
    return <char*>field - (<char*>same_field - <char*>of_record)


cdef inline void init_ring(Link* head) noexcept nogil:
    head.next = head
    head.previous = head


cdef inline bint is_empty(Link* head) noexcept nogil:
    return head.next == head


cdef inline void link_before(Link* position, Link* link) noexcept nogil:
    """Before the head is the back of the deque; before `head.next` is its front."""
    cdef Link* previous = position.previous
    link.next = position
    link.previous = previous
    previous.next = link
    position.previous = link


cdef inline void unlink(Link* link) noexcept nogil:
    cdef Link* following = link.next
    cdef Link* previous = link.previous
    previous.next = following
    following.previous = previous


cdef inline bint is_linked(Link* link) noexcept nogil:
    """Only for links that start zeroed and leave through `leave_ring`."""
    return link.next != NULL


cdef inline void leave_ring(Link* link) noexcept nogil:
    if is_linked(link):
        unlink(link)
        link.next = NULL
