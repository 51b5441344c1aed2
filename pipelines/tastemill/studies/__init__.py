"""The built-in studies. Each is one prediction task, with its inputs, options, models and figures."""

import importlib
from typing import Any

from tastemill.learn.study import Study

STUDIES = ("fans", "skips", "valence", "hits", "cities")


def study_named(name: str) -> Study[Any] | None:
    """Import and return the built-in study of this name, or None if there is none. No other study is imported."""
    if name not in STUDIES:
        return None
    study: Study[Any] = importlib.import_module(f"{__name__}.{name}").STUDY
    return study
