"""Tastemill: Reddit dumps and Spotify logs to Parquet, matrices, models and metrics, on Dask."""

from typing import TYPE_CHECKING, Any

from tastemill.errors import InputError, TastemillError, UsageError, check_platform
from tastemill.version import __version__ as __version__

if TYPE_CHECKING:
    from tastemill.api import Lake, Run, detach, dry_run, load_run, run

__all__ = ["InputError", "Lake", "Run", "TastemillError", "UsageError", "detach", "dry_run", "load_run", "run"]


def __getattr__(name: str) -> Any:
    """Import the API at its first use, so that `tastemill --help` need not wait for Arrow."""
    if name not in __all__:
        raise AttributeError(f"module 'tastemill' has no attribute {name!r}")
    check_platform()
    from tastemill import api

    return getattr(api, name)
