# Where a loan began. Only code objects and offsets are kept: lines are worked out for a report,
# and no frame or local variable is held.

cdef extern from "frames.h":
    ctypedef struct Frame "hp_frame"
    ctypedef struct PyCodeObject
    Frame* current_frame "hp_current_frame" ()
    Frame* calling_frame "hp_calling_frame" (Frame* frame)
    PyCodeObject* frame_code "hp_frame_code" (Frame* frame)
    int frame_offset "hp_frame_offset" (Frame* frame)
    int PyCode_Addr2Line(PyCodeObject* code, int offset)

cdef enum:
    DEEPEST_SITE = 16


@cython.internal
@cython.final
@cython.freelist(4)
cdef class Site:
    cdef int depth
    cdef PyCodeObject* codes[DEEPEST_SITE]  # innermost first
    cdef int offsets[DEEPEST_SITE]

    def __dealloc__(self):
        cdef int level
        for level in range(self.depth):
            Py_XDECREF(<PyObject*>self.codes[level])

    cdef tuple frames(self):
        """File, line and function of each frame, outermost first as in a traceback."""
        cdef int level
        frames = []
        for level in range(self.depth - 1, -1, -1):
            code = <object>self.codes[level]
            line = PyCode_Addr2Line(self.codes[level], self.offsets[level])
            frames.append((code.co_filename, line, code.co_name))
        return tuple(frames)


cdef Site current_site():
    cdef Site site = Site.__new__(Site)
    cdef Frame* frame = current_frame()
    while frame != NULL:
        site.codes[site.depth] = frame_code(frame)
        site.offsets[site.depth] = frame_offset(frame)
        site.depth += 1
        frame = calling_frame(frame) if site.depth < DEEPEST_SITE else NULL
    return site
