# An intrusive hash table. It compares codes only, so it never calls `hash` or `==`,
# and an insert cannot fail: without memory to grow, its chains get longer.

cdef enum:
    SMALLEST_TABLE_BITS = 3

cdef struct Entry:
    Entry* next
    size_t code

cdef struct Table:
    Entry** cells
    int bits
    int fixed_bits  # low bits that are the same in every code
    size_t count
    Entry* first_cells[1 << SMALLEST_TABLE_BITS]


cdef void init_table(Table* table, int fixed_bits) noexcept nogil:
    memset(table, 0, sizeof(Table))
    table.cells = table.first_cells
    table.fixed_bits = fixed_bits
    table.bits = SMALLEST_TABLE_BITS


cdef void free_cells(Table* table, Entry** cells) noexcept nogil:
    if cells != table.first_cells:
        deallocate(cells)


cdef inline Entry** cell_for(Table* table, size_t code) noexcept nogil:
    """Close codes get close cells, which the cache rewards; only the high bits are scattered."""
    cdef uint64_t low = code >> table.fixed_bits
    cdef uint64_t scatter = ((low >> table.bits) * 0x9E3779B97F4A7C15ULL) >> (64 - table.bits)
    return &table.cells[(low + scatter) & ((<size_t>1 << table.bits) - 1)]


cdef inline Entry* first_match(Entry* entry, size_t code) noexcept nogil:
    while entry != NULL and entry.code != code:
        entry = entry.next
    return entry


cdef inline Entry* find_entry(Table* table, size_t code) noexcept nogil:
    return first_match(cell_for(table, code)[0], code)


cdef inline void chain_entry(Table* table, Entry* entry) noexcept nogil:
    cdef Entry** cell = cell_for(table, entry.code)
    entry.next = cell[0]
    cell[0] = entry


cdef void resize_table(Table* table, int bits) noexcept nogil:
    cdef Entry** old_cells = table.cells
    cdef size_t old_size = <size_t>1 << table.bits
    cdef Entry** cells = <Entry**>allocate_zeroed(<size_t>1 << bits, sizeof(Entry*))
    cdef Entry* entry
    cdef size_t index
    if cells == NULL:
        return
    table.cells = cells
    table.bits = bits
    for index in range(old_size):
        while old_cells[index] != NULL:
            entry = old_cells[index]
            old_cells[index] = entry.next
            chain_entry(table, entry)
    free_cells(table, old_cells)


cdef void insert_entry(Table* table, Entry* entry) noexcept nogil:
    chain_entry(table, entry)
    table.count += 1
    if table.count * 2 > <size_t>1 << table.bits:
        resize_table(table, table.bits + 1)


cdef void remove_entry(Table* table, Entry* entry) noexcept nogil:
    cdef Entry** place = cell_for(table, entry.code)
    while place[0] != entry:
        place = &place[0].next
    place[0] = entry.next
    table.count -= 1
    # Shrinking late and far keeps each resize short.
    if table.count * 64 < <size_t>1 << table.bits and table.bits >= SMALLEST_TABLE_BITS + 4:
        resize_table(table, table.bits - 4)


cdef Entry* next_entry(Table* table, Entry* entry) noexcept nogil:
    """Walk the table: NULL gives the first entry, and the last gives NULL."""
    cdef Entry** cell = table.cells
    cdef Entry** end = table.cells + (<size_t>1 << table.bits)
    if entry != NULL:
        if entry.next != NULL:
            return entry.next
        cell = cell_for(table, entry.code) + 1
    while cell != end and cell[0] == NULL:
        cell += 1
    return NULL if cell == end else cell[0]
