"""A request's steps leave the event loop once they prove slow, and not for a busy machine."""

import asyncio
import threading
import time

import pytest

from logitsmith.backends.remote.judging import Judging


def places_of_steps(monkeypatch, steps):
    """Each step is the seconds that pass in it, and those that it computes."""
    clocks = [0.0, 0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: clocks[0])
    monkeypatch.setattr(time, "thread_time", lambda: clocks[1])

    def work(step):
        clocks[0] += step[0]
        clocks[1] += step[1]
        return "loop" if threading.current_thread() is threading.main_thread() else "thread"

    async def run():
        judging = Judging()
        return [await judging.step(work, step) for step in steps]

    return asyncio.run(run())


@pytest.mark.parametrize(
    ("steps", "places"),
    [
        ([(0.1, 0.1)] * 3, ["loop", "loop", "thread"]),
        ([(0.1, 0.0)] * 3, ["loop"] * 3),
        ([(0.1, 0.1), (0, 0), (0.1, 0.1), (0, 0)], ["loop"] * 3 + ["thread"]),
    ],
)
def test_only_steps_that_compute_for_long_go_to_a_thread(monkeypatch, steps, places):
    assert places_of_steps(monkeypatch, steps) == places


def test_many_choices_weigh_no_more_than_one(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    order = []

    def work(name):
        clock[0] += 0.003
        order.append(name)

    async def write(judging, name):
        for _ in range(4):
            await judging.step(work, name)

    async def run():
        crowd = Judging()
        await asyncio.gather(*(write(crowd, "crowd") for _ in range(16)), write(Judging(), "one"))

    asyncio.run(run())
    assert order[:10].count("one") == 4


def test_a_step_waits_for_its_requests_work_on_a_thread():
    order, may_end = [], threading.Event()

    async def run():
        judging = Judging()
        whole = asyncio.create_task(judging.whole(lambda: may_end.wait() and order.append("whole")))
        step = asyncio.create_task(judging.step(order.append, "step"))
        await asyncio.sleep(0)
        may_end.set()
        await asyncio.gather(whole, step)

    asyncio.run(run())
    assert order == ["whole", "step"]
