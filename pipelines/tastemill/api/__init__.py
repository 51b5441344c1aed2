"""Tastemill from Python."""

from tastemill.api.lake import Ingested, Lake
from tastemill.api.runs import Run, Saved, detach, dry_run, load_run, run

__all__ = ["Ingested", "Lake", "Run", "Saved", "detach", "dry_run", "load_run", "run"]
