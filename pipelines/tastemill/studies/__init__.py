"""The studies, by the name that a job gives."""

import importlib
from typing import Any

from tastemill.learn.study import Study

STUDIES = ("fans", "skips", "valence", "hits", "cities")


def study_named(name: str) -> Study[Any] | None:
    """Each is imported only for a job that names it."""
    return importlib.import_module(f"{__name__}.{name}").STUDY if name in STUDIES else None
