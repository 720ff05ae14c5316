"""The other end of `tools.Worker`."""

import json
import os
import pickle
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor

pool = pickle.loads(bytes.fromhex(input()))
loans = []


def borrow(count):
    loans.extend(pool.borrow() for _ in range(count))


def release():
    while loans:
        pool.release(loans.pop())


def fork_and_borrow():
    """The child returns the loans that it inherits, takes one of its own, and waits for its end."""
    if pid := os.fork():
        return pid
    release()
    borrow(1)
    time.sleep(60)
    os._exit(0)


def load(threads, seconds, hold, pause=0.0):
    """The number of loans. A connection is held by a query, and anything else by a sleep."""
    end = time.monotonic() + seconds

    def run(_):
        done = 0
        while time.monotonic() < end:
            with pool.lease() as obj:
                if hasattr(obj, "execute"):
                    obj.execute("SELECT pg_sleep(%s)", [hold])
                else:
                    time.sleep(hold)
            done += 1
            time.sleep(random.uniform(0, 2 * pause))
        return done

    with ThreadPoolExecutor(threads) as executor:
        return sum(executor.map(run, range(threads)))


for line in sys.stdin:
    print(json.dumps(eval(line)), flush=True)
