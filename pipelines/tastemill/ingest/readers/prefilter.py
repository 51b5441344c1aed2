"""Discarding JSON lines on their bytes, before they are parsed. A line that could match always stays."""

from __future__ import annotations

import re
import string
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tastemill.ingest.fields import Batch
from tastemill.ingest.readers.lines import Block, Records, value_bytes
from tastemill.lake.selection import Selection

Sieve = Callable[[pa.BinaryArray], NDArray[np.intp]]
MIN_PARSE_BYTES = 8 << 20  # bytes
MAX_NAMES = 100_000
NAME_CHARACTERS = string.ascii_lowercase + string.digits + "_-.[]:"
# Outside ASCII, only these two have a lower case that starts in it.
FOLDED = {"k": "\u212a", "i": "\u0130"}
# Any character of a name as an escape. Written as what they are not, these stay a few patterns for Hyperscan,
# which searches faster for those than for each spelling.
ESCAPED = [rb"\\u00[^0-389a-f]", rb"\\u003[^b-f]", rb"\\u002[^0-9a-cf]"]


def make_sieve(selection: Selection, padded: bool) -> Sieve | None:
    """None if there are no names, or if one of them could be spelled in a way that is not looked for."""
    names = min(selection.names.values(), key=len, default=[])
    characters = set("".join(names))
    if not 0 < len(names) <= MAX_NAMES or characters - set(NAME_CHARACTERS) or any(map(_is_odd_value, names)):
        return None
    import hyperscan

    # A number or a boolean may stand for a name without quotes.
    literals = [name if re.fullmatch(r"-?\d+|true|false", name) else f'"{name}"' for name in names]
    folded = [FOLDED[character] for character in characters & set(FOLDED)]
    literals += [f"\\u{ord(spelled):04x}" for spelled in folded]
    # Where NUL bytes are damage, the parser must see them.
    literals += folded if padded else [*folded, "\0"]
    database = hyperscan.Database()
    patterns = [re.sub("(..)", r"\\x\1", literal.encode().hex()).encode() for literal in literals]
    database.compile([*patterns, *ESCAPED], flags=hyperscan.HS_FLAG_CASELESS)

    def sieve(lines: pa.BinaryArray) -> NDArray[np.intp]:
        content = value_bytes(lines)
        ends = [len(content)]  # the last line stays, for it may be cut off
        scan: Any = database.scan  # it takes any buffer
        scan(content.data, lambda _, __, end, *___: ends.append(end), scratch=hyperscan.Scratch(database))
        offsets = np.frombuffer(lines.buffers()[1], np.int32)
        return np.unique(offsets.searchsorted(ends) - 1)

    return sieve


class _Held(NamedTuple):
    records: list[Records]
    size: int


def sieved(
    blocks: Iterator[Block], sieve: Sieve, parse: Callable[[Records], Batch], schema: pa.Schema
) -> Iterator[Callable[[], Batch]]:
    """A block hands on the lines that stay, until they are enough to repay starting the parser."""
    nothing = Batch(schema.empty_table(), [])

    def parse_held(held: _Held) -> Batch:
        return parse(Records.concat(held.records)) if held.records else nothing

    def sift(block: Block, handed: Future[_Held], handing: Future[_Held]) -> Batch:
        try:
            records = block.records()
            kept = records.take(sieve(records.text)) if len(records.text) else records
            before = handed.result()
            held = _Held([*before.records, kept], before.size + kept.text.nbytes) if len(kept.text) else before
            handing.set_result(held if held.size < MIN_PARSE_BYTES else _Held([], 0))
        except BaseException as error:
            handing.set_exception(error)
            raise
        batch = nothing if held.size < MIN_PARSE_BYTES else parse_held(held)
        return batch._replace(unselected=len(records.text) - len(kept.text))

    handed: Future[_Held] = Future()
    handed.set_result(_Held([], 0))
    for block in blocks:
        yield partial(sift, block, handed, handed := Future())
    yield lambda: parse_held(handed.result())


def _is_odd_value(name: str) -> bool:
    """Whether JSON that is not a string can come out as this text, and not be spelled like it."""
    return bool(re.fullmatch(r"-?(\d*\.\d+|[\d.]+e-?\d+|nan|inf(inity)?)|\[[-\d.\[\]]*\]", name))
