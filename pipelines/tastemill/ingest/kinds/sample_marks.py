"""The marks by which synthetic data from `tastemill sample` is recognised, so that no report presents it as real."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc

SAMPLE_AUTHOR = "sample."  # starts a generated name; no Reddit name has a dot
SAMPLE_ID = "-0000-0000-"  # lies inside a generated id; no UUID has version 0


def has_sample_author(rows: pa.Table, column: str = "author") -> bool:
    """Return whether any name in the column is a generated one."""
    return bool(pc.any(pc.starts_with(rows[column], SAMPLE_AUTHOR)).as_py())


def has_sample_id(rows: pa.Table, column: str) -> bool:
    """Return whether the first id in the column is a generated one."""
    return SAMPLE_ID in rows[column][0].as_py()
