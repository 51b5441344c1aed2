"""Writes the published contracts: `python -m tastemill.admin.schemas schemas`."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa

from tastemill.ingest.kinds import KINDS
from tastemill.lake.schemas import OWN_PARTITIONS, OWN_SCHEMAS
from tastemill.runs.job import JobFile
from tastemill.studies import STUDIES, study_named


def contracts() -> dict[str, str]:
    """The text of each file, by its name."""
    documents = {"job.schema.json": _job_schema()}
    for kind in KINDS.values():
        documents[f"{kind.name}.json"] = {"partitions": kind.partitions, "columns": _columns(kind.schema)}
        if kind.other_columns is not None:
            documents[f"{kind.name}.json"]["other_columns"] = _columns(kind.other_columns)
    for table, schema in OWN_SCHEMAS.items():
        documents[f"{table}.json"] = {"partitions": OWN_PARTITIONS[table], "columns": _columns(schema)}
    return {name: json.dumps(document, indent=2) + "\n" for name, document in documents.items()}


def _job_schema() -> dict[str, Any]:
    shape: Any = JobFile
    studies: list[Any] = list(map(study_named, STUDIES))
    jobs, definitions = msgspec.json.schema_components([shape[study.options] for study in studies])
    for job, name, study in zip(jobs, STUDIES, studies, strict=True):
        properties = definitions[job["$ref"].rpartition("/")[2]]["properties"]
        properties["study"] = {"const": name}
        properties["inputs"]["propertyNames"] = {"enum": list(study.inputs)}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", "oneOf": list(jobs), "$defs": definitions}


def _columns(schema: pa.Schema) -> dict[str, str]:
    return {field.name: str(field.type) for field in schema}


if __name__ == "__main__":
    for file, text in contracts().items():
        Path(sys.argv[1], file).write_text(text, "utf-8")
