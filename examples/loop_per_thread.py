"""An event loop on each thread, with one limit on the connections of all of them.

An async pool belongs to one loop, so each thread builds its own. They share a budget, and the
thread that has the work gets the connections.

Run: python examples/loop_per_thread.py
"""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import echo_server

from hotpool import AsyncPool, Budget

Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]

CONNECTIONS = Budget(6, name="echo")
ADDRESS = echo_server.start()


async def connect() -> Stream:
    return await asyncio.open_connection(*ADDRESS)


async def hang_up(stream: Stream) -> None:
    stream[1].close()
    await stream[1].wait_closed()


async def serve(clients: int) -> int:
    """Returns the most connections that this loop used at once."""
    most = 0

    async def client() -> None:
        nonlocal most
        for _ in range(50):
            async with pool.lease() as (reader, writer):
                most = max(most, pool.num_active)
                writer.write(b"ping\n")
                await reader.readline()
                await asyncio.sleep(0.002)

    async with AsyncPool(connect, destroy=hang_up, budget=CONNECTIONS, max_size=None) as pool:
        await asyncio.gather(*(client() for _ in range(clients)))
    return most


if __name__ == "__main__":
    loads = [12, 1, 1]
    with ThreadPoolExecutor(len(loads)) as threads:
        results = threads.map(lambda clients: asyncio.run(serve(clients)), loads)
        for clients, most in zip(loads, results, strict=True):
            print(f"the loop with {clients} clients used up to {most} connections")
