"""A user's Cython module."""

from hotpool cimport capi


def import_api():
    capi.import_hotpool()


def borrow(pool):
    return capi.borrow(pool)


def borrow_key(pool, key):
    return capi.borrow_key(pool, key)


def release(pool, obj):
    capi.release(pool, obj)


def invalidate(pool, obj):
    capi.invalidate(pool, obj)
