"""A factory that records its calls, injects faults, and notices a pool breaking its promises."""

import asyncio
import itertools
import math
import threading
from collections import Counter, defaultdict
from contextlib import contextmanager

from hotpool import Factory, NotBorrowed
from support.waiting import PATIENCE

HOOKS = ("activate", "validate", "passivate", "destroy", "abandon")
_ENDINGS = ("destroy", "abandon")


class Boom(Exception):
    """An injected failure."""


class Interrupt(BaseException):
    """An injected failure that is no Exception, and that an event loop survives."""


class Thing:
    """A pooled object. They are numbered from 1, in the order in which they were made."""

    def __init__(self, number, key=None):
        self.number = number
        self.key = key
        self.valid = True

    def __repr__(self):
        return f"Thing({self.number})"


class Gate:
    """Holds calls of a hook until it is opened."""

    def __init__(self):
        self.opened = threading.Event()
        self._arrivals = threading.Semaphore(0)

    def arrive(self):
        self._arrivals.release()

    def reached(self, calls=1):
        """Wait until so many more calls have come to the gate."""
        for _ in range(calls):
            assert self._arrivals.acquire(timeout=PATIENCE), "the hook was never called"

    def open(self):
        self.opened.set()


class Recorder:
    """Thread-safe. It keeps numbers, never objects, so it does not keep a loan reachable.

    `nth` counts from the next call of that hook, and `times=None` means from then on.
    """

    def __init__(self):
        self.calls = []  # (hook, number); a create is listed when it has made its object
        self.counts = Counter()  # calls begun, by hook
        self.alive = {}  # number: key
        self.held = set()
        self.dropped = set()
        self.destroyed = []
        self.violations = []
        self.limit = self.limit_per_key = math.inf
        self.most_creating = 0
        self._creating = 0
        self._sizes = Counter()  # alive or being made, by key
        self._numbers = itertools.count(1)
        self._plans = defaultdict(list)
        self._lock = threading.RLock()  # a finalizer may call a hook inside a hook

    def fail(self, hook, error=Boom, *, nth=1, times=1):
        """Raise an exception, given as a class or an instance."""

        def fail(_):
            raise error

        self.on(hook, fail, nth=nth, times=times)

    def block(self, hook, *, nth=1, times=1):
        gate = Gate()
        self.on(hook, gate, nth=nth, times=times)
        return gate

    def on(self, hook, action, *, nth=1, times=1):
        """Call `action` with the object, or the key in create. An async hook awaits its result."""
        with self._lock:
            first = self.counts[hook] + nth
            self._plans[hook].append((first, math.inf if times is None else first + times, action))

    def heal(self):
        """Forget every planned fault, and open every gate."""
        with self._lock:
            plans, self._plans = self._plans, defaultdict(list)
        for *_, action in itertools.chain(*plans.values()):
            if isinstance(action, Gate):
                action.open()

    def take_calls(self):
        """The calls since this was last asked, as in "create 1, activate 1"."""
        with self._lock:
            calls, self.calls = self.calls, []
        return ", ".join(f"{hook} {number}" for hook, number in calls)

    def factory(self, hooks=HOOKS, *, is_async=False):
        """A Factory with `create` and these hooks."""
        form = self._async_form if is_async else self._sync_form
        methods = {hook: staticmethod(form(hook)) for hook in ("create", *hooks)}
        return type("Recorded", (Factory,), methods)()

    # What borrowers tell it.

    def hold(self, obj):
        with self._lock:
            self._require(obj.number in self.alive, f"{obj} was lent after its end")
            self._require(obj.number not in self.held, f"{obj} has two holders")
            self.held.add(obj.number)
        return obj

    @contextmanager
    def letting_go(self, obj):
        """Around a call that ends a loan, unless it is refused."""
        with self._lock:
            number = getattr(obj, "number", None)
            was_held = number in self.held
            self.held.discard(number)
        try:
            yield
        except NotBorrowed:
            if was_held and number in self.alive:
                self.held.add(number)
            raise

    def forget(self, obj):
        """The object is about to leave the pool undestroyed."""
        with self._lock:
            if obj.number in self.held:
                self.held.remove(obj.number)
                self._sizes[self.alive.pop(obj.number)] -= 1

    def drop(self, obj):
        """The object's lease is about to be dropped, so it may be destroyed outside the pool."""
        self.forget(obj)
        self.dropped.add(obj.number)

    # The hooks.

    def _sync_form(self, hook):
        def call(subject=None):
            with self._running(hook, subject) as actions:
                for action in actions:
                    if isinstance(action, Gate):
                        action.arrive()
                        action.opened.wait(2 * PATIENCE)
                    else:
                        action(subject)
                return self._result(hook, subject)

        return call

    def _async_form(self, hook):
        async def call(subject=None):
            with self._running(hook, subject) as actions:
                for action in actions:
                    if isinstance(action, Gate):
                        action.arrive()
                        while not action.opened.is_set():
                            await asyncio.sleep(0.001)
                    elif hasattr(result := action(subject), "__await__"):
                        await result
                return self._result(hook, subject)

        return call

    @contextmanager
    def _running(self, hook, subject):
        with self._lock:
            self.counts[hook] += 1
            count = self.counts[hook]
            actions = [action for first, end, action in self._plans[hook] if first <= count < end]
            if hook == "create":
                self._begin_create(subject)
            else:
                self._begin_hook(hook, subject)
        try:
            yield actions
        except BaseException:
            if hook == "create":
                with self._lock:
                    self._creating -= 1
                    self._sizes[subject] -= 1
            raise
        finally:
            with self._lock:
                if hook in _ENDINGS and subject.number in self.alive:
                    self._sizes[self.alive.pop(subject.number)] -= 1

    def _begin_create(self, key):
        self._creating += 1
        self._sizes[key] += 1
        self.most_creating = max(self.most_creating, self._creating)
        self._require(len(self.alive) + self._creating <= self.limit, "too many alive")
        self._require(self._sizes[key] <= self.limit_per_key, "too many alive for one key")

    def _begin_hook(self, hook, obj):
        self.calls.append((hook, obj.number))
        is_dropped = hook == "destroy" and obj.number in self.dropped
        self._require(obj.number in self.alive or is_dropped, f"{hook} of {obj} after its end")
        self._require(not hasattr(obj, "ended"), f"{hook} of {obj} after its destroy began")
        if hook == "abandon":
            self.held.discard(obj.number)
        self._require(obj.number not in self.held, f"{hook} of {obj} under its holder")
        if hook in _ENDINGS:
            obj.ended = True
            self.destroyed.append(obj.number)

    def _result(self, hook, subject):
        if hook != "create":
            return subject.valid
        with self._lock:
            obj = Thing(next(self._numbers), subject)
            self.calls.append((hook, obj.number))
            self.alive[obj.number] = subject
            self._creating -= 1
        return obj

    def _require(self, condition, violation):
        if not condition:
            self.violations.append(violation)
