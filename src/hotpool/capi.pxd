# The C API for Cython modules. Build them with `hotpool.get_include()` among the include paths.

cdef extern from "hotpool.h":
    int import_hotpool() except -1
    object borrow "hotpool_borrow" (object pool)
    object borrow_key "hotpool_borrow_key" (object pool, object key)
    int release "hotpool_release" (object pool, object obj) except -1
    int invalidate "hotpool_invalidate" (object pool, object obj) except -1
