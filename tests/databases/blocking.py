"""An async pool and its drivers with a blocking face, so that one suite tests both pools."""

import asyncio
import inspect
import threading

from support import PATIENCE, spawn

from hotpool._asyncio.tasks import CleanupTask


class Loop:
    """An event loop on a thread of its own."""

    def __init__(self):
        self._faces = {}
        self._started = threading.Event()
        self._ended = spawn(asyncio.run, self._serve())
        assert self._started.wait(PATIENCE)

    async def _serve(self):
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        self._started.set()
        await self._stop.wait()
        for face in self._faces.values():  # those that no pool closed
            if inspect.isawaitable(closing := face.real.close()):
                await closing

    def close(self):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._ended.result()

    def call(self, function, /, *arguments, **keywords):
        """Call a function on the loop, and await its result if that can be awaited."""

        async def call():
            result = function(*map(real, arguments), **keywords)
            return await result if inspect.isawaitable(result) else result

        return asyncio.run_coroutine_threadsafe(call(), self._loop).result(PATIENCE)

    def face(self, conn, autocommit=False):
        if id(conn) not in self._faces:
            is_asyncpg = hasattr(conn, "fetchval")
            self._faces[id(conn)] = (
                AsyncpgFace(self, conn, autocommit) if is_asyncpg else Face(self, conn)
            )
        return self._faces[id(conn)]

    def hook(self, function):
        """An async hook that runs a blocking one, which is written for faces."""

        async def hook(*connections):
            return real(await asyncio.to_thread(function, *map(self.face, connections)))

        return hook


def real(obj):
    return obj.real if type(obj) in (Face, AsyncpgFace) else obj


class Face:
    """A connection or a cursor."""

    def __init__(self, loop, real):
        vars(self).update(loop=loop, real=real)

    def __getattr__(self, name):
        value = getattr(self.real, name)
        if not inspect.isroutine(value):
            return value

        def method(*arguments, **keywords):
            result = self.loop.call(value, *arguments, **keywords)
            return Face(self.loop, result) if hasattr(result, "fetchall") else result

        return method

    def __setattr__(self, name, value):
        if hasattr(self.real, f"set_{name}"):  # as psycopg has
            self.loop.call(getattr(self.real, f"set_{name}"), value)
        elif hasattr(self.real, "_execute"):  # sqlite3 insists on its own thread
            self.loop.call(self.real._execute, setattr, self.real, name, value)
        else:
            setattr(self.real, name, value)


class AsyncpgFace:
    """It begins transactions as a PEP 249 driver does, since asyncpg leaves that to its user."""

    def __init__(self, loop, real, autocommit):
        self.loop, self.real, self.autocommit = loop, real, autocommit

    def run(self, sql):
        if not (self.autocommit or self.real.is_closed() or self.real.is_in_transaction()):
            self.loop.call(self.real.execute, "BEGIN")
        if ";" in sql:
            self.loop.call(self.real.execute, sql)
            return []
        return [tuple(row) for row in self.loop.call(self.real.fetch, sql)]

    def commit(self):
        self.loop.call(self.real.execute, "COMMIT")

    def rollback(self):
        self.loop.call(self.real.execute, "ROLLBACK")

    def close(self):
        self.loop.call(self.real.close)


class BlockingPool:
    """Each call also waits for the resets and closes that it leaves to the background."""

    def __init__(self, loop, pool):
        self._loop, self._pool = loop, pool

    def __getattr__(self, name):
        value = getattr(self._pool, name)
        if not callable(value):
            return value
        return lambda *arguments, **keywords: self.call(value, *arguments, **keywords)

    def borrow(self, **keywords):
        return self._loop.face(self.call(self._pool.borrow, **keywords))

    def connection(self, **keywords):
        return BlockingLease(self, self._pool.connection(**keywords))

    def call(self, function, *arguments, **keywords):
        try:
            return self._loop.call(function, *arguments, **keywords)
        finally:
            self._loop.call(self._settle)

    async def _settle(self):
        returns = self._pool._connections.returns
        while busy := [t for t in asyncio.all_tasks() if type(t) is CleanupTask or t in returns]:
            await asyncio.wait(busy)


class BlockingLease:
    def __init__(self, pool, lease):
        self._pool, self._lease = pool, lease

    def __enter__(self):
        return self._pool._loop.face(self._pool.call(self._lease.__aenter__))

    def __exit__(self, *exception):
        self._pool.call(self._lease.__aexit__, *exception)
