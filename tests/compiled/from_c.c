/* A user's C module. */
#include <hotpool.h>

static PyObject *import_api(PyObject *module, PyObject *unused) {
    return import_hotpool() < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *borrow(PyObject *module, PyObject *pool) { return hotpool_borrow(pool); }

static PyObject *borrow_key(PyObject *module, PyObject *arguments) {
    PyObject *pool, *key;
    return PyArg_ParseTuple(arguments, "OO", &pool, &key) ? hotpool_borrow_key(pool, key) : NULL;
}

static PyObject *end_loan(int (*function)(PyObject *, PyObject *), PyObject *arguments) {
    PyObject *pool, *obj;
    if (!PyArg_ParseTuple(arguments, "OO", &pool, &obj) || function(pool, obj) < 0) return NULL;
    Py_RETURN_NONE;
}

static PyObject *release(PyObject *module, PyObject *arguments) {
    return end_loan(hotpool_release, arguments);
}

static PyObject *invalidate(PyObject *module, PyObject *arguments) {
    return end_loan(hotpool_invalidate, arguments);
}

static PyObject *fail_while_holding(PyObject *module, PyObject *pool) {
    PyObject *obj = hotpool_borrow(pool);
    if (obj == NULL) return NULL;
    PyErr_SetString(PyExc_LookupError, "the caller's own");
    hotpool_release(pool, obj);
    Py_DECREF(obj);
    return NULL;
}

static PyMethodDef methods[] = {
    {"import_api", import_api, METH_NOARGS, NULL},
    {"borrow", borrow, METH_O, NULL},
    {"borrow_key", borrow_key, METH_VARARGS, NULL},
    {"release", release, METH_VARARGS, NULL},
    {"invalidate", invalidate, METH_VARARGS, NULL},
    {"fail_while_holding", fail_while_holding, METH_O, NULL},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "from_c", NULL, 0, methods};

PyMODINIT_FUNC PyInit_from_c(void) { return PyModuleDef_Init(&definition); }
