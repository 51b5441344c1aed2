"""A step, a cached function call, may take other steps as arguments, also inside tuples, dicts and lists.

Wherever the inner step lies, it is built first, reaches the function as its result, and is part of the cache key. The
fixture `new_builder` opens a builder, which runs steps and caches their results in the folder `lake_path`.
"""

import pytest

from tastemill.engine.step import step
from tastemill.engine.storage import LazySequence, json_storage

# Each function puts a value into one shape of argument.
SHAPES = {
    "bare": lambda value: value,
    "tuple": lambda value: ("first", value),
    "dict": lambda value: {"plain": 1, "inner": value},
    "list": lambda value: [0, value],
    "nested": lambda value: {"outer": [("first", {"inner": [value]}), "last"]},
}
for_each_shape = pytest.mark.parametrize("wrap", SHAPES.values(), ids=SHAPES.keys())


def double(number):
    return 2 * number


def load_all(value):
    """Return a copy of a value with each lazy sequence loaded into a list."""
    if isinstance(value, LazySequence | list):
        return [load_all(item) for item in value]
    if isinstance(value, tuple):
        return tuple(load_all(item) for item in value)
    if isinstance(value, dict):
        return {name: load_all(item) for name, item in value.items()}
    return value


def describe(argument):
    return repr(load_all(argument))


def double_step(number, **details):
    return step("double", double, number, stored_as=json_storage(int), **details)


def describe_step(argument):
    """Return a step whose result is the `repr` of the argument that its function received."""
    return step("describe", describe, argument, stored_as=json_storage(str))


@for_each_shape
def test_an_inner_step_is_built_first_and_arrives_as_its_result(wrap, new_builder, lake_path):
    inner = double_step(21)
    outer = describe_step(wrap(inner))

    with new_builder() as builder:
        result = builder.build([outer])

    assert result.done == [inner, outer]
    assert outer.load(lake_path) == repr(wrap(42))


@for_each_shape
def test_an_inner_step_is_part_of_the_key(wrap):
    def outer_key(inner):
        return describe_step(wrap(inner)).key

    key = outer_key(double_step(21))

    assert outer_key(double_step(21)) == key
    assert outer_key(double_step(22)) != key
    assert outer_key(double_step(21, version=2)) != key


def test_a_list_of_steps_loads_a_result_only_when_it_is_asked_for(new_builder, lake_path):
    built = double_step(1)
    never_built = double_step(2)
    take_first = step("first", lambda results: results[0], [built, never_built], stored_as=None)

    with new_builder() as builder:
        builder.build([built])

    assert take_first.load(lake_path) == 2
