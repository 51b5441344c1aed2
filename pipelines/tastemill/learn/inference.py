"""What a study declares so that `predict` can apply a finished run's models to new files.

A *study* is a prediction task with its models. A *source* is one ingested file, and its *kind* is its type of data,
such as comments or songs. A *step* is a function call whose result is cached.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Generic, TypeVar

import pyarrow as pa

from tastemill.engine.step import Step
from tastemill.lake.sources import Source
from tastemill.lake.storage_path import StoragePath
from tastemill.learn.examples import Count, DatasetMetadata, Examples
from tastemill.learn.experiment import Preprocessing
from tastemill.learn.options import Options
from tastemill.learn.predictions import Predictions

OptionsT = TypeVar("OptionsT", bound=Options)


@dataclass(frozen=True)
class TrainedOn(Generic[OptionsT]):
    """What a run recorded of its training. New examples are built from this, without planning the training again."""

    options: OptionsT
    metadata: DatasetMetadata  # the classes and feature names
    # Loads the sources of one of the run's inputs, such as a table to look features up in. Empty if it had none.
    sources: Callable[[str], list[Source]]


@dataclass(frozen=True)
class Submission:
    """The file of predictions that a competition expects."""

    # write(tables, counts, target) returns the number of rows written. The counts say what the inputs lacked.
    write: Callable[[Iterable[pa.Table], list[Count], StoragePath], int]
    suffix: str | None = None  # an output with this suffix selects the format. If None, `--submission` does


@dataclass(frozen=True)
class Inference(Generic[OptionsT]):
    """How new files become examples, and their predictions the rows that a user sees."""

    kinds: list[str]  # the kinds of input that it takes. Files are read as the first that fits
    examples: Callable[[list[Source], TrainedOn[OptionsT]], list[Step[Examples]]]  # in shards that fit in memory
    # rows(predictions, classes) returns the output table. Its column `truth` is kept only for held-out examples.
    rows: Callable[[Predictions, list[str]], pa.Table]
    _: KW_ONLY
    columns: list[str] | None = None  # the optional columns that the features need. Default: those of the run's input
    preprocessing: Preprocessing | None = None  # the one used in training, to load the stored preprocessor
    submission: Submission | None = None
    # Whether a file that lacks some features gets a model trained without them. `rows` must then have a column `note`.
    allows_missing_features: bool = False
    # Change it when the features come to mean something else. Stored models of other versions are then fitted again.
    features_version: int | str = 1
    rows_version: int = 1  # raise it whenever the same files and model come to give other rows
