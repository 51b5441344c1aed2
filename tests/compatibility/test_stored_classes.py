"""Moving or renaming an estimator class does not break the models that lakes hold.

A stored model names its classes by fixed names, and `stored_classes` maps each to its present import path. The fixture
`unpack` extracts a lake that an earlier release wrote.
"""

import pkgutil

from tastemill.lake.storage_path import locate
from tastemill.learn.persistence import model_storage
from tastemill.learn.stored_classes import stored_classes


def test_every_listed_class_is_where_its_entry_says():
    assert stored_classes()
    for entry in stored_classes().values():
        found = pkgutil.resolve_name(entry.path)
        assert f"{found.__module__}.{found.__name__}" == entry.path


def test_every_model_of_release_0_2_loads(unpack):
    files = sorted(unpack("0.2.0").glob("jobs/lake/_steps/refit*/*/model.skops"))
    assert len([model_storage().load(locate(file.parent)) for file in files]) == 37
