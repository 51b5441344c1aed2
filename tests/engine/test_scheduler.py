"""Building steps, which are cached function calls: memory limits, failures, retries, keys and the lock on a lake.

The `client` fixture has one worker with two threads. `new_builder` opens a builder, which runs steps and caches their
results in the folder `lake_path`. An attempt is one command at work on a lake, and attempts with equal signatures would
do the same work.
"""

import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest

from tastemill import InputError
from tastemill.engine.step import step
from tastemill.engine.storage import json_storage
from tastemill.lake.leases import Attempt


def sleep_and_time(_distinct_argument):
    """Sleep for a moment, and return the times of the start and the end."""
    start = time.time()
    time.sleep(0.3)
    return [start, time.time()]


def add_nonzero(numbers):
    if not all(numbers):
        raise InputError("a zero")
    return sum(numbers)


def add_step(numbers, **details):
    """Return a step that adds numbers or the results of other steps, and fails on a zero."""
    return step("add", add_nonzero, numbers, stored_as=json_storage(int), **details)


def fail_the_first_time(marker_path):
    marker = Path(marker_path)
    if not marker.exists():
        marker.touch()
        raise OSError("a transient fault")
    return 1


@pytest.mark.parametrize(("memory_fraction", "should_overlap"), [(0.3, True), (0.6, False), (2, False)])
def test_steps_run_together_only_if_both_fit_in_memory(memory_fraction, should_overlap, new_builder, lake_path, client):
    (worker,) = client.scheduler_info()["workers"].values()
    memory = int(worker["memory_limit"] * memory_fraction)
    goals = [step("interval", sleep_and_time, n, stored_as=json_storage(list[float]), memory=memory) for n in range(2)]

    with new_builder() as builder:
        builder.build(goals)

    (_, first_end), (second_start, _) = sorted(goal.load(lake_path) for goal in goals)
    overlapped = second_start < first_end
    assert overlapped == should_overlap


def test_a_failed_step_blocks_only_its_dependents(new_builder, lake_path):
    good = add_step([1, 2])
    bad = add_step([0])
    needs_bad = add_step([good, bad])
    needs_only_good = add_step([good, good])

    with new_builder() as builder:
        result = builder.build([needs_bad, needs_only_good])

    assert [failed_step for failed_step, _ in result.failed] == [bad]
    assert not (lake_path / needs_bad.path).is_published()
    assert needs_only_good.load(lake_path) == 6


def test_a_transient_fault_is_retried(new_builder, lake_path, tmp_path):
    goal = step("flaky", fail_the_first_time, str(tmp_path / "tried"), stored_as=json_storage(int))

    with new_builder() as builder:
        builder.build([goal])

    assert goal.load(lake_path) == 1


def test_the_key_ignores_the_label_and_the_memory():
    assert add_step([1]).key == add_step([1], label="one", memory=5).key


def test_the_key_follows_the_arguments_and_the_version():
    keys = {add_step([1]).key, add_step([2]).key, add_step([1], version=2).key}

    assert len(keys) == 3


@pytest.mark.parametrize("holder_started_first", [True, False])
def test_an_attempt_at_the_same_work_waits_for_the_lock_whichever_started_first(holder_started_first, new_builder):
    goal = add_step([1, 2])
    earlier = Attempt(signature="same work")
    later = Attempt(signature="same work")
    holder, waiter = (earlier, later) if holder_started_first else (later, earlier)

    def build_as_waiter():
        with new_builder(waiter) as builder:
            return builder.build([goal]).done

    with ThreadPoolExecutor() as pool:
        with new_builder(holder) as builder:
            builder.begin()
            done_by_waiter = pool.submit(build_as_waiter)
            assert wait([done_by_waiter], timeout=1).not_done
            assert builder.build([goal]).done == [goal]
        assert done_by_waiter.result(timeout=60) == []
