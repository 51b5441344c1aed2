"""Logistic regression on every supported scikit-learn.

Version 1.10 deprecates the parameter `C` in favour of `alpha`, its inverse, which 1.9 lacks.
"""

from __future__ import annotations

from typing import Any

from sklearn.linear_model import LogisticRegression

_TAKES_ALPHA = "alpha" in LogisticRegression().get_params()


def penalty_params(C: float) -> dict[str, float]:
    """Return the parameters that give a `LogisticRegression` the inverse penalty `C`."""
    return {"alpha": 1 / C} if _TAKES_ALPHA else {"C": C}


def logistic_regression(C: float = 1.0, **params: Any) -> LogisticRegression:
    """Make a `LogisticRegression` with the inverse penalty `C`."""
    return LogisticRegression(**penalty_params(C), **params)
