"""A request from end to end"""

import pytest

from bench import peers
from bench.harness import Bench, Timed
from examples.demo import backend, call

BACKENDS = {"instant": 0.0, "1 ms": 1e-3, "10 ms": 10e-3}


pytestmark = pytest.mark.usefixtures("one_core")


@pytest.mark.parametrize("speed", BACKENDS)
def test_service(bench: Bench, speed: str) -> None:
    request = f"call(obj, {BACKENDS[speed]})"
    # One connection for all pools, so that they differ in nothing else.
    with backend() as connect, connect() as conn:
        ours = peers.hotpool(1, lambda: conn).loan(request, call=call)
        others = peers.lifo_queue(1, lambda: conn), peers.sqlalchemy(1, lambda: conn)
        unpooled = Timed(f"with connect() as obj: {request}", unroll=1, connect=connect, call=call)
        yardsticks = {peer.name: peer.loan(request, call=call) for peer in others}
        yardsticks["no pool"] = unpooled
        bench.compare(f"request, {speed} back end", ours, yardsticks, rounds=75)
