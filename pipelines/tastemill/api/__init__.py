"""Tastemill from Python."""

from tastemill.api.lake import IngestResult, Lake
from tastemill.api.runs import Run, SavedPredictions, detach, dry_run, load_run, run

__all__ = ["IngestResult", "Lake", "Run", "SavedPredictions", "detach", "dry_run", "load_run", "run"]
