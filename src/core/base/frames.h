/* Walking the current thread's Python frames. Only a code object is a new reference. */
#include <Python.h>

#if defined(Py_GIL_DISABLED) && PY_MINOR_VERSION == 14 && !defined(_WIN32)
/* Private: the interpreter's own frames. The public calls lock a frame object for each thing
   that they read, which more than doubles the time of a tracked loan. */
#define Py_BUILD_CORE 1
#include <internal/pycore_interpframe.h>
#undef Py_BUILD_CORE
typedef _PyInterpreterFrame hp_frame;
#define hp_current_frame() _PyThreadState_GetFrame(PyThreadState_Get())
#define hp_calling_frame(frame) _PyFrame_GetFirstComplete((frame)->previous)
#define hp_frame_code(frame) ((PyCodeObject *)PyUnstable_InterpreterFrame_GetCode(frame))
#define hp_frame_offset PyUnstable_InterpreterFrame_GetLasti
#else
typedef PyFrameObject hp_frame;
static inline hp_frame *hp_calling_frame(hp_frame *frame) {
    hp_frame *caller = PyFrame_GetBack(frame);
    Py_XDECREF(caller); /* it is running, which keeps it alive */
    return caller;
}
#define hp_current_frame PyEval_GetFrame
#define hp_frame_code PyFrame_GetCode
#define hp_frame_offset PyFrame_GetLasti
#endif
