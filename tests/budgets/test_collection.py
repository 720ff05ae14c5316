"""A pool with a budget that the collector frees."""

import gc

from support import run_python, until

from hotpool import KeyedPool
from hotpool.budget import Budget


def test_it_repays_their_shares_without_an_error():
    printed = run_python("""
        import gc, logging, warnings
        from hotpool import Pool
        from hotpool.budget import Budget

        logging.disable()
        warnings.simplefilter("ignore")
        gc.disable()
        budget = Budget(1)
        for _ in range(3):
            pool = Pool(list, budget=budget, timeout=20)
            gc.collect(0)  # the share is then younger than the pool, and is cleared first
            cycle = [pool, pool.borrow()]
            cycle.append(cycle)
            del pool, cycle
            gc.collect()
        print("done")
    """)
    assert printed == "done\n"


def test_it_is_freed_although_a_key_refers_to_it():
    class Service:
        def __init__(self):
            self.pool = KeyedPool(lambda key: [], destroy=destroyed.append, budget=Budget(1))
            self.pool.release(self.pool.borrow(self))

    destroyed = []
    Service()
    until(lambda: gc.collect() is None or destroyed)
