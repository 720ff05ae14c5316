"""Which exceptions may leave a `with` block without costing the object."""

import subprocess
import sys
from contextlib import suppress

import pytest
from support import kinds


def is_kept(pool, error, **terms):
    with pytest.raises(type(error)) as caught, pool.lease(**terms):
        raise error
    assert caught.value is error
    return pool.settle().idle == 1


def test_a_function_judges_the_exception_itself(make):
    pool = make(keep_on=lambda error: error.args[0] < 500)
    assert is_kept(pool, OSError(404))
    assert not is_kept(pool, OSError(502))


def test_a_lease_overrides_the_pool_for_its_own_loan_only(make):
    pool = make(keep_on=KeyError)
    assert is_kept(pool, OSError(), keep_on=OSError)
    assert not is_kept(pool, OSError())
    assert is_kept(pool, OSError(), keep_on=lambda error: True)
    assert not is_kept(pool, KeyError(), keep_on=())
    assert is_kept(pool, KeyError())


@pytest.mark.parametrize("keep_on", [KeyError, lambda error: not isinstance(error, OSError)])
def test_a_group_is_kept_if_all_its_members_are(make, keep_on):
    def group(last):
        return ExceptionGroup("outer", [KeyError(), ExceptionGroup("inner", [KeyError(), last])])

    pool = make(keep_on=keep_on)
    assert is_kept(pool, group(KeyError()))
    assert not is_kept(pool, group(OSError()))


def test_a_function_that_fails_costs_the_object_but_not_the_blocks_error(make, caplog):
    pool = make(keep_on=lambda error: error.status < 500)
    assert not is_kept(pool, OSError())
    assert "keep_on raised" in caplog.text


def test_an_interrupted_function_still_ends_the_loan(make):
    class Interrupt(BaseException):
        pass

    def interrupted(error):
        raise Interrupt

    pool = make(keep_on=interrupted)
    with pytest.raises(Interrupt), pool.lease():
        raise OSError
    assert pool.settle().destroyed_by == {"exception": 1}


async def judge_later(error):
    return True


@pytest.mark.parametrize("bad", ["KeyError", int, KeyError(), True, [KeyError, len], judge_later])
def test_a_bad_value_is_refused_before_anything_is_borrowed(pool, bad):
    with pytest.raises(TypeError, match="keep_on must be an exception class"):
        pool.lease(keep_on=bad)
    assert pool.stats().borrowed == 0


def advice(caplog):
    return [message for message in caplog.messages if "name it in keep_on" in message]


def test_the_first_destroy_for_each_type_is_logged_without_the_errors_text(make, caplog):
    pool = make(keep_on=KeyError)
    group = ExceptionGroup("hunter2", [KeyError(), EOFError("hunter2")])
    for error in OSError("hunter2"), KeyError(), OSError(), group, EOFError():
        is_kept(pool, error)
    first, second = advice(caplog)
    assert "because OSError left" in first
    assert "because EOFError left" in second
    assert "hunter2" not in caplog.text


@kinds("plain")
def test_the_log_is_bounded_however_many_types_there_are(pool, caplog):
    for number in range(100):
        is_kept(pool, type(f"Error{number}", (Exception,), {})())
    assert len(advice(caplog)) == 32


@kinds("plain")
def test_nothing_is_logged_where_keep_on_would_not_help(make, caplog):
    assert is_kept(make(of=[object()]), OSError())
    pool = make()
    assert not is_kept(pool, KeyboardInterrupt())
    with suppress(OSError), pool.lease() as obj:
        pool.invalidate(obj)
        raise OSError
    assert advice(caplog) == []


def test_a_generator_that_is_closed_as_python_exits_logs_nothing():
    script = """if True:
        import hotpool

        def rows():
            with hotpool.Pool(list).lease():
                yield

        next(unfinished := rows())
    """
    assert subprocess.check_output([sys.executable, "-c", script], stderr=subprocess.STDOUT) == b""
