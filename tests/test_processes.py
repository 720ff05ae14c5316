"""A pool pickles as its recipe, and unpickles to one shared pool in each process."""

import asyncio
import gc
import multiprocessing
import os
import pickle
import threading
import uuid
import weakref
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import pytest
from support import PATIENCE, together

from hotpool import AsyncKeyedPool, AsyncPool, Factory, KeyedPool, Pool, SoftPool
from hotpool._pools import pickling

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


class Session:
    def __init__(self, key=None):
        self.key = key
        self.pid = os.getpid()
        self.id = uuid.uuid4()
        self.lock = threading.Lock()  # so that pickling an object would fail


class Labelled(Factory):
    def __init__(self, label):
        self.label = label

    def create(self):
        return [self.label]

    def activate(self, obj):
        obj.append("activated")


class SelfMade(Pool):
    __slots__ = ("__dict__", "in_slot")

    def __init__(self):
        super().__init__(self.make)
        self.in_slot, self.in_dict = "slot", "dict"

    def make(self):
        return self.in_slot, self.in_dict


class Locking(Pool):
    def __init__(self):
        super().__init__(Session)
        self.__setstate__("original")

    def __getstate__(self):
        return "restored"

    def __setstate__(self, state):
        self.lock, self.origin = threading.Lock(), state


class Owner:
    def __init__(self):
        self.pool = Pool(self.make)

    def make(self):
        return self.pool


def use(pool, *key):
    with pool.lease(*key) as session:
        assert session.pid == os.getpid()
        return session.pid, session.id


def use_and_close(pool):
    with pool:
        return use(pool)


def identity(value):
    return value


def assert_reused(loans, most):
    sessions = defaultdict(set)
    for pid, session in loans:
        sessions[pid].add(session)
    assert os.getpid() not in sessions
    assert 1 <= max(map(len, sessions.values())) <= most


def sent(build):
    """The pickle of a pool that this process no longer has, as if another had sent it."""
    pool = build()
    data, gone = pickle.dumps(pool), weakref.ref(pool)
    del pool
    gc.collect()
    assert gone() is None
    return data


@pytest.fixture(autouse=True)
def no_received_left():
    yield
    while pickling._received:
        pool, _ = pickling._received.popitem()[1]
        if isinstance(pool, Pool | KeyedPool):
            pool.close()


@pytest.fixture(params=sorted({"fork", "spawn"} & set(multiprocessing.get_all_start_methods())))
def context(request):
    return multiprocessing.get_context(request.param)


@pytest.fixture
def sessions():
    with Pool(Session, max_size=2) as pool:
        pool.add(2)
        yield pool


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_at_home_a_pickle_gives_the_very_pool(sessions, protocol):
    assert pickle.loads(pickle.dumps(sessions, protocol)) is sessions
    assert sessions.num_idle == 2


def test_at_home_a_closed_pool_stays_closed(sessions):
    data = pickle.dumps(sessions)
    sessions.close()
    assert pickle.loads(data) is sessions


@pytest.mark.parametrize("cls", [Pool, KeyedPool, SoftPool, AsyncPool, AsyncKeyedPool])
def test_every_kind_keeps_its_class_name_and_options(cls):
    build = partial(cls, Session, name="sessions", max_uses=7, keep_on=KeyError)
    pool = pickle.loads(sent(build))
    assert (type(pool), pool.name, pool.config) == (cls, "sessions", build().config)


def test_a_factorys_hooks_and_state_travel():
    with pickle.loads(sent(lambda: Pool(Labelled("blue")))).lease() as obj:
        assert obj == ["blue", "activated"]


def test_an_async_pool_works_on_arrival():
    async def borrow(pool):
        async with pool, pool.lease("key") as session:
            return session.key

    assert asyncio.run(borrow(pickle.loads(sent(lambda: AsyncKeyedPool(Session))))) == "key"


def test_a_subclass_keeps_its_attributes_and_may_be_its_own_factory():
    assert pickle.loads(sent(SelfMade)).borrow() == ("slot", "dict")


def test_a_subclass_may_choose_its_state():
    assert pickle.loads(sent(Locking)).origin == "restored"


def test_a_hook_may_refer_to_the_pool():
    pool = pickle.loads(sent(lambda: Owner().pool))
    assert pool.borrow() is pool


def test_two_pools_of_one_recipe_stay_two():
    first, second = (pickle.loads(sent(lambda: Pool(Session, name="same"))) for _ in range(2))
    assert first is not second


def test_threads_that_unpickle_at_once_share_one_working_pool():
    def arrive(data):
        return use(pickle.loads(data))

    for _ in range(10):
        data = sent(lambda: Pool(Session, max_size=1))
        outcomes = together(*[partial(arrive, data)] * 4)
        assert len({outcome.result() for outcome in outcomes}) == 1


def test_objects_outlast_the_task_that_brought_the_pool():
    data = sent(lambda: Pool(Session))
    first = use(pickle.loads(data))
    gc.collect()
    assert use(pickle.loads(data)) == first


def test_a_recipe_that_failed_to_load_can_be_tried_again(monkeypatch):
    data = sent(lambda: Pool(Session))
    with monkeypatch.context() as patch:
        patch.delitem(globals(), "Session")
        with pytest.raises(AttributeError, match="Session"):
            pickle.loads(data)
    assert use(pickle.loads(data))[0] == os.getpid()


def test_a_worker_lets_go_of_old_empty_pools_only(monkeypatch):
    empty, stocked, third, fourth = (sent(lambda: Pool(Session)) for _ in range(4))
    was_empty = weakref.ref(pickle.loads(empty))
    loan = use(pickle.loads(stocked))
    pickle.loads(third)
    gc.collect()
    assert was_empty() is not None
    monkeypatch.setattr(pickling, "_SHORTEST_STAY", 0)
    pickle.loads(fourth)
    gc.collect()
    assert was_empty() is None
    assert use(pickle.loads(stocked)) == loan


def test_a_fixed_set_refuses():
    with pytest.raises(TypeError, match="'licences' is a fixed set"):
        pickle.dumps(Pool.of([1, 2], name="licences"))


def test_a_hook_that_cannot_be_pickled_is_named():
    with pytest.raises((pickle.PicklingError, AttributeError), match="lambda"):
        pickle.dumps(Pool(lambda: None))


def test_multiprocessing_pool(context, sessions):
    with context.Pool(2) as processes:
        assert_reused(processes.map_async(use, [sessions] * 20, 1).get(PATIENCE), most=1)
    assert (sessions.num_idle, sessions.stats().borrowed) == (2, 0)


def test_process_pool_executor(context, sessions):
    pickle.dumps(sessions)  # so that a forked worker recognises the pool that it inherits
    with ProcessPoolExecutor(1, context) as processes, KeyedPool(Session) as keyed:
        assert_reused(processes.map(use, [sessions] * 10), most=1)
        assert len(set(processes.map(use, [keyed] * 10, "ab" * 5))) == 2
        assert processes.submit(identity, sessions).result() is sessions
        closed = processes.submit(use_and_close, sessions).result()
        assert processes.submit(use, sessions).result() != closed
    assert not sessions.closed


@pytest.mark.once
def test_dask(tmp_path):
    distributed = pytest.importorskip("distributed")

    class Local:  # cloudpickle sends this, and the lambda, by value
        def __init__(self):
            self.pid, self.id = os.getpid(), uuid.uuid4()

    def borrow(_, pool):
        with pool.lease() as session:
            return session.pid, session.id

    pool = Pool(lambda: Local(), max_size=2)
    with (
        pool,
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=4,
            host="127.0.0.1",
            dashboard_address=None,
            # Dask opens its health endpoints even without a dashboard.
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
            local_directory=tmp_path,
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        as_argument = client.gather(client.map(borrow, range(100), pool=pool))
        in_closure = client.gather(client.map(lambda n: borrow(n, pool), range(100)))
        borrowed = client.run(lambda: pool.stats().borrowed)
    assert_reused(as_argument + in_closure, most=2)
    assert sum(borrowed.values()) >= 200  # Dask may run a stolen task twice
    assert pool.stats().created == 0
