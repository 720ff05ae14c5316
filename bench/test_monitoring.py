"""Statistics and listeners"""

from bench import peers
from bench.harness import Bench, Timed


def test_stats(bench: Bench) -> None:
    def stats(size: int) -> Timed:
        peer = peers.hotpool(size)
        peer.pair()()  # so that the histograms have something in them
        return Timed("pool.stats()", pool=peer.pool)

    bench.compare("stats(), 100,000 objects", stats(100_000), {"with 10": stats(10)}, at_most=2)


def test_listener(bench: Bench) -> None:
    heard = peers.hotpool()
    heard.pool.add_listener(lambda event: None)
    bench.compare("pair, no-op listener", heard.pair(), {"off": peers.hotpool().pair()})
