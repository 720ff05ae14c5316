"""When a job gets another run, on a clock that the test moves."""

import contextvars
from types import SimpleNamespace

import pytest

from hotpool._maintenance import jobs


class Rig:
    """A scheduler, and a job whose runs each wait in a hook until they are told to go on."""

    def __init__(self, resumes=False):
        self.now = 0.0
        self.timers, self.queued, self.runs, self.log = [], [], [], []
        self.has_threads = True
        self.job = jobs.PeriodicJob(self, self, Rig.work, Rig.resume if resumes else None)

    def post(self, callback, urgent=True):
        self.call_later(0, callback)

    def call_later(self, delay, callback):
        timer = SimpleNamespace(due=self.now + delay, callback=callback)
        timer.cancel = lambda: setattr(timer, "callback", lambda: None)
        self.timers.append(timer)
        return timer

    def launch(self, flow):
        self.queued.append((contextvars.Context(), flow))

    def advance(self, seconds):
        end = self.now + seconds
        while True:
            while self.queued and self.has_threads:
                self.runs.append(self.queued.pop(0))
                self.send(self.runs[-1], None)
            self.timers.sort(key=lambda timer: timer.due)
            if not self.timers or self.timers[0].due > end:
                break
            self.now = max(self.now, self.timers[0].due)
            self.timers.pop(0).callback()
        self.now = end

    def send(self, run, order):
        context, flow = run
        try:
            context.run(flow.send, order)
        except StopIteration:
            self.runs.remove(run)

    def __await__(self):
        return (yield)

    async def work(self, name="work"):
        self.log.append(name)
        while await self == "next object":
            self.job.request(0)
        return 30

    async def resume(self):
        return await self.work("resume")


@pytest.fixture
def start(monkeypatch):
    def start(**options):
        rig = Rig(**options)
        monkeypatch.setattr(jobs, "clock", SimpleNamespace(now=lambda: rig.now))
        rig.job.request(0)
        return rig

    return start


def test_quick_runs_follow_one_another(start):
    rig = start()
    rig.advance(0)
    for _ in range(20):
        rig.job.request(0)
        rig.advance(0.0009)
        (run,) = rig.runs
        rig.send(run, "end")
        rig.advance(0)
    assert len(rig.log) == 21


def test_a_slow_run_gets_company_only_on_request(start):
    rig = start()
    rig.advance(100)
    assert len(rig.runs) == 1
    rig.job.request(0)
    rig.advance(0)
    assert len(rig.runs) == 2


def test_there_are_more_than_eight_runs_only_while_all_are_stalled(start):
    rig = start()
    for _ in range(200):
        rig.advance(0.01)
        rig.send(rig.runs[0], "next object")
    assert len(rig.runs) == 8
    for _ in range(60):
        rig.advance(0.01)
        rig.job.request(0)  # a borrower's request is no sign of progress
    assert len(rig.runs) == 10


def test_requests_do_not_pile_up_behind_a_run_that_has_no_thread(start):
    rig = start()
    rig.has_threads = False
    for _ in range(10):
        rig.advance(1)
        rig.job.request(0)
    assert len(rig.queued) == 1
    rig.has_threads = True
    rig.advance(0)


def test_a_stalled_round_is_resumed_and_the_next_begins_afresh(start):
    rig = start(resumes=True)
    rig.advance(0.3)
    assert rig.log == ["work", "resume"]
    rig.send(rig.runs[1], "end")
    rig.advance(29.9)
    assert rig.log == ["work", "resume"]
    rig.advance(0.2)
    assert rig.log == ["work", "resume", "work"]


def test_a_long_round_gains_runs_ever_more_slowly(start):
    rig = start(resumes=True)
    rig.advance(2)
    assert len(rig.runs) == 8
    rig.advance(28)
    assert len(rig.runs) == 14


def test_a_stopped_job_is_not_resumed(start):
    rig = start(resumes=True)
    rig.advance(0)
    rig.job.stop()
    rig.advance(100)
    assert rig.log == ["work"]
