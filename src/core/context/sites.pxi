# Where a loan began. Only code objects and offsets are kept: lines are worked out for a report,
# and no frame or local variable is held.

cdef extern from "Python.h":
    ctypedef struct PyFrameObject
    ctypedef struct PyCodeObject
    PyFrameObject* PyEval_GetFrame()
    PyFrameObject* PyFrame_GetBack(PyFrameObject* frame)
    PyCodeObject* PyFrame_GetCode(PyFrameObject* frame)
    int PyFrame_GetLasti(PyFrameObject* frame)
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
    cdef PyFrameObject* frame = PyEval_GetFrame()
    cdef PyFrameObject* inner
    retain(<PyObject*>frame)
    while frame != NULL:
        site.codes[site.depth] = PyFrame_GetCode(frame)
        site.offsets[site.depth] = PyFrame_GetLasti(frame)
        site.depth += 1
        inner = frame
        frame = PyFrame_GetBack(inner) if site.depth < DEEPEST_SITE else NULL
        Py_XDECREF(<PyObject*>inner)
    return site
