"""Run by test_install.py, beside the modules that it has built against the installed wheel."""

import ctypes
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import TestCase, mock

import checksums
import from_c
import from_cython
import from_manual

import hotpool

raises = TestCase().assertRaisesRegex


def check_import(api):
    with raises(RuntimeError, "import_hotpool"):
        api.borrow(hotpool.Pool(list))
    new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)
    version, name = ctypes.c_int(0), b"hotpool.pool_core._C_API"
    older = new_capsule(("PyCapsule_New", ctypes.pythonapi))(ctypes.byref(version), name, None)
    with mock.patch("hotpool.pool_core._C_API", older), raises(ImportError, "upgrade hotpool"):
        api.import_api()
    api.import_api()


def check_loans(api):
    destroyed = []
    pool = hotpool.Pool(list, passivate=list.clear, destroy=destroyed.append, max_size=1, timeout=0)
    first = api.borrow(pool)
    first.append("mine")
    with raises(hotpool.PoolExhausted, ""):
        api.borrow(pool)
    api.release(pool, first)
    assert first == []
    with raises(hotpool.NotBorrowed, ""):
        api.release(pool, first)
    references = sys.getrefcount(first), sys.getrefcount(pool)
    for _ in range(100):
        api.release(pool, api.borrow(pool))
    assert (sys.getrefcount(first), sys.getrefcount(pool)) == references
    assert pool.borrow() is first
    api.invalidate(pool, first)
    assert destroyed[0] is first
    assert (pool.stats().borrowed, pool.num_active) == (102, 0)
    pool.close()
    with raises(hotpool.PoolClosed, ""):
        api.borrow(pool)


def check_keys(api):
    pool = hotpool.KeyedPool(lambda key: [key])
    obj = api.borrow_key(pool, "a")
    assert obj == ["a"]
    api.release(pool, obj)
    assert api.borrow_key(pool, "a") is obj


def check_waiting(api):
    pool = hotpool.Pool(threading.Lock, max_size=1)
    held = pool.borrow()
    with ThreadPoolExecutor(1) as other:
        waiter = other.submit(api.borrow, pool)
        while not pool.stats().waiting and not waiter.done():
            time.sleep(0.001)
        api.release(pool, held)
        assert waiter.result() is held


def check_wrong_kinds(api):
    for pool in (None, [], hotpool.AsyncPool(list)):
        for function in (api.borrow_key, api.release, api.invalidate):
            with raises(TypeError, type(pool).__name__):
                function(pool, "a")
    with raises(TypeError, "takes a Pool or a SoftPool, not KeyedPool"):
        api.borrow(hotpool.KeyedPool(list))
    with raises(TypeError, "takes a KeyedPool, not Pool"):
        api.borrow_key(hotpool.Pool(list), "a")


for module in (from_c, from_cython):
    for check in (check_import, check_loans, check_keys, check_waiting, check_wrong_kinds):
        check(module)

hooked = hotpool.Pool(list, passivate=lambda obj: obj.clear())
with raises(LookupError, "the caller's own"):
    from_c.fail_while_holding(hooked)
assert (hooked.num_idle, hooked.stats().destroyed) == (1, 0)

assert from_manual.parse(hotpool.Pool(lambda: int), "7") == 7
assert [checksums.checksum(it) for it in (b"", b"acf", b"ba")] == [0, 5, 255]
assert checksums.pool.stats().created == 1
