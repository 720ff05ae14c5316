"""A pool that the collector frees with loans out."""

from support import run_python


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
