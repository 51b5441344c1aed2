"""Parsing a block of JSON lines: all at once, and then one by one the few that need it."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from tastemill.ingest.fields import Batch, Fields, Reject, mend_surrogates
from tastemill.ingest.inflate import DamagedStream
from tastemill.ingest.lines import Lines

_OBJECT = msgspec.json.Decoder(dict[str, msgspec.Raw])


def parse_lines(lines: Lines, fields: Fields, compressed: bool) -> Batch:
    rows, fault = _parse(lines.text, fields)
    if fault.null_count == len(fault):
        return Batch(rows, [])

    good = fault.is_null().to_numpy(zero_copy_only=False)
    retries = [
        (row, record)
        for row in np.flatnonzero(~good).tolist()
        for record in _records(lines.text[row].as_py(), lines.first + row, compressed)
    ]
    mended = [_mend(record) for _, record in retries]
    more_rows, more_faults = _parse(pa.array(mended, pa.binary()), fields)
    rejects = []
    for (row, record), text, index in zip(retries, mended, more_faults.to_pylist(), strict=True):
        if index is None:
            continue
        flaw = _flaw(text)
        if flaw and not lines.text[row].as_py().endswith(b"\n"):
            raise DamagedStream(f"ends in the middle of line {lines.first + row:,}")
        rejects.append(Reject(lines.first + row, flaw or fields.reasons[index], record))

    good = np.concatenate([good, more_faults.is_null().to_numpy(zero_copy_only=False)])
    order = np.argsort(np.array([*range(len(rows)), *(row for row, _ in retries)]), kind="stable")
    return Batch(pa.concat_tables([rows, more_rows]).take(order[good[order]]), rejects)


def field_names(lines: Lines, most: int) -> list[list[str]]:
    """The keys of those of the first lines that are JSON objects."""
    found = []
    for line in lines.text[:most].to_pylist():
        try:
            found.append(list(_OBJECT.decode(_mend(line.strip(b"\0\r\n")))))
        except (ValueError, RecursionError):
            continue
    return found


def _parse(text: pa.BinaryArray, fields: Fields) -> tuple[pa.Table, pa.ChunkedArray]:
    # DuckDB checks UTF-8 as it parses. The names are identifiers, which need no quoting.
    paths = [f"/{name}" for name in fields.schema.names]
    return fields.convert(
        pa.Table.from_arrays([text.view(pa.string())], ["line"]),
        [f"texts[{n + 1}]" for n in range(len(paths))],
        extract=f"try(json_extract_string(line, {paths})) AS texts",
    )


def _records(line: bytes, number: int, compressed: bool) -> Iterator[bytes]:
    """Some real dumps have NUL padding between records. In a plain file no checksum vouches for it."""
    if b"\0" in line and not compressed:
        raise DamagedStream(f"has a run of zero bytes in line {number:,}")
    records = re.split(b"[\0\r\n]+", line)
    return (record for record in records if record.removeprefix(codecs.BOM_UTF8).strip())


def _mend(record: bytes) -> bytes:
    try:
        return mend_surrogates(record.removeprefix(codecs.BOM_UTF8), escaped=True)
    except UnicodeDecodeError:
        return record


def _flaw(record: bytes) -> str | None:
    try:
        value: Any = msgspec.json.decode(record.decode())
    except UnicodeDecodeError:
        return "not UTF-8"
    except (ValueError, RecursionError) as error:
        return f"not JSON ({error})"
    return None if isinstance(value, dict) else "not a JSON object"
