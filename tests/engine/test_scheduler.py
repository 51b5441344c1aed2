import time
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from tastemill import InputError
from tastemill.cluster import ClusterOptions
from tastemill.engine.builder import open_builder
from tastemill.engine.step import step
from tastemill.engine.storage import json_storage
from tastemill.lake.leases import Attempt
from tastemill.lake.storage_path import locate


@pytest.fixture
def make(tmp_path, client):
    lake = locate(tmp_path / "lake")

    def make(*goals):
        with open_builder(lake, ClusterOptions(), client, quiet=True) as builder:
            outcome = builder.build(goals)
        return outcome, [goal.load(lake) for goal in goals if (lake / goal.path).is_published()]

    return make


def interval(number):
    start = time.time()
    time.sleep(0.3)
    return [start, time.time()]


def add(numbers):
    if not all(numbers):
        raise InputError("a zero")
    return sum(numbers)


def flaky(path):
    if not (marker := locate(path)).has(""):
        marker.fs.mkdir(marker.path)
        raise OSError("a hiccup")
    return 1


@pytest.mark.parametrize(("share", "together"), [(0.3, True), (0.6, False), (2, False)])
def test_no_more_steps_start_than_the_worker_holds(share, together, make, client):
    (worker,) = client.scheduler_info()["workers"].values()
    memory = int(worker["memory_limit"] * share)
    _, intervals = make(
        *(step("interval", interval, n, stored_as=json_storage(list[float]), memory=memory) for n in range(2))
    )
    first, second = sorted(intervals)
    assert (second[0] < first[1]) == together


def test_a_failed_step_holds_up_only_those_that_need_it(make):
    good, bad = (step("add", add, numbers, stored_as=json_storage(int)) for numbers in ([1, 2], [0]))
    outcome, results = make(
        *(step("add", add, needs, stored_as=json_storage(int)) for needs in ([good, bad], [good, good]))
    )
    assert ([failed for failed, _ in outcome.failed], results) == ([bad], [6])


def test_a_passing_fault_is_retried(make, tmp_path):
    assert make(step("flaky", flaky, str(tmp_path / "tried"), stored_as=json_storage(int)))[1] == [1]


def test_the_key_follows_arguments_and_version_but_not_the_label():
    def key(numbers, **details):
        return step("add", add, numbers, stored_as=json_storage(int), **details).key

    assert key([1]) == key([1], label="one", memory=5)
    assert len({key([1]), key([2]), key([1], version=2)}) == 3


@pytest.mark.parametrize("order", [1, -1])
def test_of_two_like_attempts_the_one_that_comes_second_waits_whichever_started_first(order, tmp_path, client):
    lake, goal = locate(tmp_path / "lake"), step("add", add, [1, 2], stored_as=json_storage(int))
    first, second = [Attempt(signature="alike") for _ in range(2)][::order]

    def follow():
        with open_builder(lake, ClusterOptions(), client, True, second) as builder:
            return builder.build([goal]).done

    with ThreadPoolExecutor() as pool:
        with open_builder(lake, ClusterOptions(), client, True, first) as builder:
            builder.begin()
            assert wait([following := pool.submit(follow)], timeout=1).not_done
            assert builder.build([goal]).done == [goal]
        assert following.result(timeout=60) == []
