"""`max_queued` and `timeout`."""

import threading

import pytest
from support import PATIENCE, spawn, together, until

from hotpool import PoolExhausted, PoolTimeout


def waiting_submit(workers):
    outcome = spawn(workers.submit, abs, -5)
    until(lambda: workers.stats().waiting == 1)
    return outcome


@pytest.mark.parametrize("max_queued", [0, 1, 5])
def test_exactly_the_workers_and_the_queue_are_accepted(build, blocker, max_queued):
    workers, ran = build(3, "io", max_queued=max_queued, timeout=0), []
    for _ in range(3 + max_queued):
        workers.submit(blocker)
    for send in (workers.submit, workers.spawn):
        with pytest.raises(PoolExhausted, match=f"'io' is full.*max_queued={max_queued}") as caught:
            send(ran.append, 1)
        assert not isinstance(caught.value, TimeoutError)
    blocker.release()
    workers.shutdown()
    stats = workers.stats()
    assert (ran, stats.completed, stats.refused) == ([], 3 + max_queued, 2)


def test_a_wait_for_room_times_out(build, blocker):
    workers = build(1, max_queued=0, timeout=0.01)
    blocker.occupy(workers)
    with pytest.raises(PoolTimeout, match=r"still full after 0\.01 s"):
        workers.submit(int)
    assert workers.stats().waiting == 0


@pytest.mark.parametrize("timeout", [None, PATIENCE, 1e300])
def test_a_waiting_submit_goes_on_when_a_task_ends(build, blocker, timeout):
    workers = build(1, max_queued=0, timeout=timeout)
    blocker.occupy(workers)
    outcome = waiting_submit(workers)
    blocker.release()
    assert outcome.result().result() == 5


def test_a_waiting_submit_goes_on_when_the_pool_grows(build, blocker):
    workers = build(1, max_queued=0)
    blocker.occupy(workers)
    outcome = waiting_submit(workers)
    workers.configure(max_workers=2)
    assert outcome.result().result() == 5


def test_shutdown_turns_a_waiting_submit_away(build, blocker):
    workers = build(1, max_queued=0)
    blocker.occupy(workers)
    outcome = waiting_submit(workers)
    workers.shutdown(wait=False)
    with pytest.raises(RuntimeError, match="after shutdown"):
        outcome.result()


def test_a_finished_future_means_a_free_place(build):
    workers = build(1, max_queued=0, timeout=0)
    for text in ["1", "fails"] * 100:
        workers.submit(int, text).exception()
    assert workers.stats().completed == workers.stats().failed == 100


def test_a_done_callback_may_submit_to_a_pool_of_one(build, blocker):
    workers, ran = build(1, max_queued=0), threading.Event()
    blocker.occupy(workers)[0].add_done_callback(lambda _: workers.spawn(ran.set))
    blocker.release()
    assert ran.wait(PATIENCE)


def test_a_cancelled_task_gives_its_place_back(build, blocker):
    workers = build(1, max_queued=1, timeout=0)
    blocker.occupy(workers)
    workers.submit(int).cancel()
    blocker.release()
    until(lambda: workers.stats().threads.idle)
    hold = threading.Event()
    futures = [workers.submit(hold.wait, PATIENCE) for _ in range(2)]
    hold.set()
    assert [future.result() for future in futures] == [True, True]


def test_many_submitters_share_few_places(build):
    workers, queued = build(2, max_queued=1), []

    def flood():
        for _ in range(50):
            workers.spawn(lambda: queued.append(len(workers._group.backlog)))

    assert [outcome.exception() for outcome in together(*[flood] * 6)] == [None] * 6
    workers.shutdown()
    assert len(queued) == 300
    assert max(queued) <= 2  # three places, one of them the running task's
