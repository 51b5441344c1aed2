"""From what a fitted estimator gives for a block of examples, to predictions.

A *block* is a batch of examples that fits in memory, and its *tags* are per-example columns that are not features.

An estimator's raw output is kept as an Arrow table, with each example's id, tags and label. The outputs of several
estimators for the same examples can be averaged. A decoder then turns them into classes and probabilities.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tastemill.learn.arrays import Bools, Floats, Ints
from tastemill.learn.examples import GROUP, UNUSABLE_REASON, Block
from tastemill.learn.fitting import Estimator
from tastemill.learn.metrics import Outcome
from tastemill.learn.threads import one_blas_thread

NOTE = "note"  # a column: why a row has no prediction, or a weaker one

# From an estimator's raw output to the predicted classes, and the probability of each class.
Decoder = Callable[[Floats], tuple[Ints, Floats]]


def most_likely(probabilities: Floats) -> tuple[Ints, Floats]:
    """Decode class probabilities by choosing the highest."""
    return probabilities.argmax(axis=-1), probabilities


@dataclass(frozen=True)
class Predictions:
    """What a model predicts for some examples."""

    table: pa.Table  # each example's `id`, its tags, and the estimator's further columns
    outcome: Outcome  # its probabilities are NaN for an example that the model has no answer for

    @property
    def answered(self) -> Bools:
        """Whether the model has an answer for each example."""
        first_probability = self.outcome.p.reshape(len(self.table), -1)[:, 0]
        return np.asarray(~np.isnan(first_probability))

    @property
    def groups(self) -> pa.ChunkedArray:
        """Each example's group. Without the tag, an example is a group of its own."""
        return self.table[GROUP if GROUP in self.table.column_names else "id"]

    @property
    def notes(self) -> pa.Array:
        """For each example, why it has no prediction or a weaker one, or else null."""
        columns = [self.table[name] for name in (UNUSABLE_REASON, NOTE) if name in self.table.column_names]
        return pc.coalesce(*columns, pa.nulls(len(self.table), pa.string()))

    def tag(self, name: str) -> NDArray[Any]:
        """Return a tag of the examples as a NumPy array."""
        return np.asarray(self.table[name])

    def fit_info(self, name: str) -> Any:
        """Return a value that `with_fit_info` attached to the output, or None."""
        metadata = self.table.schema.metadata or {}
        return json.loads(metadata.get(name.encode(), "null"))


def raw_output(estimator: Estimator, block: Block) -> pa.Table:
    """Apply an estimator to a block, and return each example's `id`, tags, label `y` and `output`.

    The output is that of `predict_proba`. An estimator may have `predict_with_columns` in its place, which also
    returns further columns for the table.
    """
    usable = np.ones(len(block), bool)
    if UNUSABLE_REASON in block.tags:
        usable = np.asarray(block.tags[UNUSABLE_REASON].is_null())
    X = block.X
    if not usable.all():
        # The answers for those rows are dropped below, but their missing values would make the estimator fail.
        X = X.fillna(dict.fromkeys(X.select_dtypes("number"), 0))

    with one_blas_thread():
        if hasattr(estimator, "predict_with_columns"):
            output, columns = estimator.predict_with_columns(X)
        else:
            output, columns = estimator.predict_proba(X), {}

    if not usable.all():
        output[~usable] = np.nan
        columns = {name: pc.if_else(usable, column, None) for name, column in columns.items()}
    return pa.table({"id": block.ids, **block.tags, **columns, "y": _to_arrow(block.y), "output": _to_arrow(output)})


def raw_outputs(estimator: Estimator, blocks: Iterable[Block]) -> pa.Table:
    """Return the `raw_output` of several blocks as one table."""
    return pa.concat_tables(raw_output(estimator, block) for block in blocks)


def with_fit_info(outputs: pa.Table, **info: Any) -> pa.Table:
    """Attach JSON values that describe the whole fit, such as its weights, to a table of raw outputs."""
    encoded = {name: json.dumps(value) for name, value in info.items()}
    return outputs.replace_schema_metadata({**(outputs.schema.metadata or {}), **encoded})


def decode_outputs(outputs: Iterable[pa.Table], decode: Decoder) -> Predictions:
    """Average the raw outputs of one or more estimators for the same examples, and decode them."""
    total = np.zeros(())
    count = 0
    for table in outputs:
        total = total + _to_numpy(table["output"])
        count += 1
    with one_blas_thread():
        prediction, probabilities = decode(total / count)
    outcome = Outcome(_to_numpy(table["y"]), prediction, probabilities)
    return Predictions(table.drop_columns(["y", "output"]), outcome)


def class_rows(id_column: str, predictions: Predictions, classes: list[str]) -> pa.Table:
    """Return a row for each example: its id, the `truth`, the `prediction`, and `p_CLASS` for each class."""
    y, prediction, probabilities = predictions.outcome
    class_names = pa.array(classes)
    columns = {
        id_column: predictions.table["id"],
        "truth": class_names.take(pa.array(y, mask=y < 0)),
        "prediction": class_names.take(prediction),
    }
    for label, name in enumerate(classes):
        columns[f"p_{name}"] = probabilities[:, label]
    return pa.table(columns)


def _to_arrow(values: NDArray[Any]) -> pa.Array:
    """Turn each axis after the first into a level of fixed-size lists."""
    if values.ndim == 1:
        return pa.array(values)
    flattened = values.reshape(-1, *values.shape[2:])
    return pa.FixedSizeListArray.from_arrays(_to_arrow(flattened), values.shape[1])


def _to_numpy(column: pa.ChunkedArray) -> NDArray[Any]:
    """Undo `_to_arrow`."""
    values = column.combine_chunks()
    shape = [len(column)]
    while pa.types.is_fixed_size_list(values.type):
        shape.append(values.type.list_size)
        values = values.flatten()
    return np.asarray(values).reshape(shape)
