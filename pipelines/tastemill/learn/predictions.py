"""Predictions: from what the fitted models give for a block, to decisions with calibrated probabilities."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tastemill.learn.examples import GROUP, UNUSABLE_REASON, Block, Bools, Floats
from tastemill.learn.metrics import MIN_PROBABILITY, Outcome
from tastemill.learn.model import Decoder, Estimator, one_blas_thread

CALIBRATION_LABELS = 200_000
NOTE = "note"  # a column: why a row has no prediction, or a weaker one


@dataclass(frozen=True)
class Predictions:
    table: pa.Table  # each example's `id` and tags
    outcome: Outcome  # `p` is NaN for an example that the model has no answer for

    @property
    def answered(self) -> Bools:
        return np.asarray(~np.isnan(self.outcome.p.reshape(len(self.table), -1)[:, 0]))

    @property
    def groups(self) -> pa.ChunkedArray:
        return self.table[GROUP if GROUP in self.table.column_names else "id"]

    @property
    def notes(self) -> pa.Array:
        given = [self.table[name] for name in (UNUSABLE_REASON, NOTE) if name in self.table.column_names]
        return pc.coalesce(*given, pa.nulls(len(self.table), pa.string()))

    def tag(self, name: str) -> NDArray[Any]:
        return np.asarray(self.table[name])

    def noted(self, name: str) -> Any:
        """What `annotated` says of the fit."""
        return json.loads((self.table.schema.metadata or {}).get(name.encode(), "null"))


def model_output(estimator: Estimator, block: Block) -> pa.Table:
    """An estimator with `predict_with_remarks` gives further columns beside its probabilities."""
    usable = (
        np.asarray(block.tags[UNUSABLE_REASON].is_null())
        if UNUSABLE_REASON in block.tags
        else np.ones(len(block), bool)
    )
    # An estimator must not meet the gaps in rows whose answers are dropped anyway.
    X = block.X if usable.all() else block.X.fillna(dict.fromkeys(block.X.select_dtypes("number"), 0))
    with one_blas_thread():
        if hasattr(estimator, "predict_with_remarks"):
            output, remarks = estimator.predict_with_remarks(X)
        else:
            output, remarks = estimator.predict_proba(X), {}
    if not usable.all():
        output[~usable] = np.nan
        remarks = {name: pc.if_else(usable, column, None) for name, column in remarks.items()}
    return pa.table({"id": block.ids, **block.tags, **remarks, "y": _column(block.y), "output": _column(output)})


def annotated(outputs: pa.Table, **facts: Any) -> pa.Table:
    encoded = {name: json.dumps(value) for name, value in facts.items()}
    return outputs.replace_schema_metadata({**(outputs.schema.metadata or {}), **encoded})


def decide(outputs: Iterable[pa.Table], decode: Decoder) -> Predictions:
    """`outputs` are those of each subset's model, for the same examples."""
    total, count = np.zeros(()), 0
    for table in outputs:
        total, count = total + _array(table["output"]), count + 1
    with one_blas_thread():
        outcome = Outcome(_array(table["y"]), *decode(total / count))
    return Predictions(table.drop_columns(["y", "output"]), outcome)


def fit_sharpness(outcomes: list[Outcome]) -> float:
    """The power of the probabilities that gives held-out examples the least log loss: temperature scaling."""
    from scipy.optimize import minimize_scalar

    y = np.concatenate([outcome.y[outcome.y >= 0] for outcome in outcomes])
    p = np.concatenate([outcome.p[outcome.y >= 0] for outcome in outcomes])
    rows = np.flatnonzero(~np.isnan(p[:, 0]))[:: len(y) // CALIBRATION_LABELS + 1]
    y, p = y[rows], p[rows]

    def loss(sharpness: float) -> float:
        return float(-np.log(sharpened(p, sharpness)[np.arange(len(y)), y]).mean())

    return round(float(minimize_scalar(loss, bounds=(0.01, 4), options={"xatol": 1e-3}).x), 3)


def sharpened(p: Floats, sharpness: float) -> Floats:
    powers = p.astype(np.float64).clip(MIN_PROBABILITY) ** sharpness
    return np.asarray(powers / powers.sum(axis=-1, keepdims=True))


def class_rows(id_name: str, predictions: Predictions, classes: list[str]) -> pa.Table:
    """A row for each example: its id, the `truth`, the `prediction`, and `p_` for each class."""
    (y, prediction, p), names = predictions.outcome, pa.array(classes)
    columns = {id_name: predictions.table["id"], "truth": names.take(pa.array(y, mask=y < 0))}
    return pa.table(
        {**columns, "prediction": names.take(prediction), **{f"p_{name}": p[:, n] for n, name in enumerate(classes)}}
    )


def _column(values: NDArray[Any]) -> pa.Array:
    if values.ndim == 1:
        return pa.array(values)
    return pa.FixedSizeListArray.from_arrays(_column(values.reshape(-1, *values.shape[2:])), values.shape[1])


def _array(column: pa.ChunkedArray) -> NDArray[Any]:
    values, shape = column.combine_chunks(), [len(column)]
    while pa.types.is_fixed_size_list(values.type):
        shape.append(values.type.list_size)
        values = values.flatten()
    return np.asarray(values).reshape(shape)
