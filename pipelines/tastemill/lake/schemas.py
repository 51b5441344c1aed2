"""The columns of the tables that Tastemill fills itself. Those of ingested data are in `ingest/kinds/`."""

from __future__ import annotations

import pyarrow as pa

from tastemill.lake import layout

TIME = pa.timestamp("ms", "UTC")  # the type of every point in time, in any table

# The bad rows of input files. `record` holds a row as it was in the file.
REJECTS = pa.schema({"file": pa.string(), "line": pa.int64(), "reason": pa.string(), "record": pa.binary()})

# The scores of runs, a row for each model, subset, fold and metric. The table `sweeps`, which holds the scores of
# hyperparameter searches, has the same columns.
METRICS = pa.schema(
    {
        "job": pa.string(),
        "study": pa.string(),
        "model": pa.string(),
        "params": pa.string(),
        "subset": pa.string(),
        "fold": pa.int32(),
        "metric": pa.string(),
        "value": pa.float64(),
    }
)

# By table: the columns in its Parquet files.
OWN_SCHEMAS = {layout.REJECTS: REJECTS, layout.METRICS: METRICS, layout.SWEEPS: METRICS}

# By table: the further columns that the names of its folders hold, as `column=value`.
OWN_PARTITIONS = {
    layout.REJECTS: (layout.SOURCE_COLUMN,),
    layout.METRICS: (layout.RUN_COLUMN,),
    layout.SWEEPS: (layout.RUN_COLUMN,),
}
