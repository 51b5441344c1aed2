"""A step's key changes when its result does, and only then. `step_results.py` says how to pin a deliberate change."""

import json

import pytest

from tastemill.engine.step import step
from tastemill.learn.model import Model
from tastemill.learn.sampling import stable_hash
from tastemill.studies import study_named
from tests.compatibility.step_results import PINNED_FILE, STUDIES, changed_under_the_same_keys, summarise_study

PINNED = json.loads(PINNED_FILE.read_text())


def keys(summary):
    """Leave out `predict_blocks`, whose key holds a fitted temperature, which can differ between processors."""
    return {name: (steps["steps"], steps["keys"]) for name, steps in summary.items() if name != "predict_blocks"}


@pytest.fixture(scope="module", params=[pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in STUDIES])
def pinned_and_found(request, tmp_path_factory, client):
    return PINNED[request.param], summarise_study(request.param, tmp_path_factory.mktemp("pins"), client)


def test_the_keys_are_the_pinned_ones(pinned_and_found):
    """Another key makes every lake compute the step again. If that is meant, run `make pins`."""
    pinned, found = pinned_and_found
    assert keys(found) == keys(pinned)


def test_no_result_changes_without_its_key(pinned_and_found):
    """Lakes would keep serving the old result. Raise the `version` of the step or model, and run `make pins`."""
    assert changed_under_the_same_keys(*pinned_and_found) == []


def test_a_result_that_changes_without_its_version_is_caught(tmp_path, client, monkeypatch):
    monkeypatch.setattr("tastemill.learn.splits.stable_hash", lambda ids, seed, purpose="": stable_hash(ids, seed + 1))

    found = summarise_study("hits", tmp_path, client)

    assert "draw_folds" in changed_under_the_same_keys(PINNED["hits"], found)


def test_renaming_a_function_changes_no_key():
    def before(training): ...
    def after(training): ...

    def key(function):
        return step("fit", function, Model("best", function, fit=function, decode=function), stored_as=None).key

    assert key(before) == key(after)


def test_a_function_cannot_enter_a_key_by_its_name():
    with pytest.raises(TypeError, match="no method `cache_key`"):
        _ = step("apply", map, study_named, stored_as=None).key
