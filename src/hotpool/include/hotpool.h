/* Borrow from a threaded hotpool pool without a Python call. Every function needs an attached
   thread state (the GIL, where there is one). None of them steals a reference. */
#ifndef HOTPOOL_H
#define HOTPOOL_H

#include <Python.h>

/* A later version only adds members at the end, so a module keeps working with later releases. */
#define HOTPOOL_API_VERSION 1
#define HOTPOOL_CAPSULE_NAME "hotpool.pool_core._C_API"

typedef struct {
    int version;
    PyObject *(*borrow)(PyObject *pool);
    PyObject *(*borrow_key)(PyObject *pool, PyObject *key);
    int (*release)(PyObject *pool, PyObject *obj);
    int (*invalidate)(PyObject *pool, PyObject *obj);
} HotpoolApi;

static const HotpoolApi *hotpool_api;

/* Call this once in each C file, before the functions below. Returns 0, or -1 with an exception. */
static inline int import_hotpool(void) {
    const HotpoolApi *api = (const HotpoolApi *)PyCapsule_Import(HOTPOOL_CAPSULE_NAME, 0);
    if (api == NULL) return -1;
    if (api->version < HOTPOOL_API_VERSION) {
        PyErr_Format(PyExc_ImportError,
                     "this module needs version %d of hotpool's C API, and the installed hotpool "
                     "has version %d; upgrade hotpool", HOTPOOL_API_VERSION, api->version);
        return -1;
    }
    hotpool_api = api;
    return 0;
}

static inline int hotpool_is_imported(void) {
    if (hotpool_api == NULL) {
        PyErr_SetString(PyExc_RuntimeError, "import_hotpool() has not been called in this file");
    }
    return hotpool_api != NULL;
}

/* These two return a new reference, or NULL with an exception. */

static inline PyObject *hotpool_borrow(PyObject *pool) {
    return hotpool_is_imported() ? hotpool_api->borrow(pool) : NULL;
}

static inline PyObject *hotpool_borrow_key(PyObject *pool, PyObject *key) {
    return hotpool_is_imported() ? hotpool_api->borrow_key(pool, key) : NULL;
}

/* These two return 0, or -1 with an exception. An exception that is already set stays set. */

static inline int hotpool_release(PyObject *pool, PyObject *obj) {
    return hotpool_is_imported() ? hotpool_api->release(pool, obj) : -1;
}

static inline int hotpool_invalidate(PyObject *pool, PyObject *obj) {
    return hotpool_is_imported() ? hotpool_api->invalidate(pool, obj) : -1;
}

#endif
