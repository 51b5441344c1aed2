"""What a kind of input wants from a file, and what a reader gives back."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tastemill.errors import InputError, UnreadableError
from tastemill.ingest.request import Hints
from tastemill.lake.selection import Selection

if TYPE_CHECKING:
    from tastemill.ingest.readers.lines import Records

RowIndices = NDArray[np.intp]


@dataclass(frozen=True)
class Fields:
    kind: str
    schema: pa.Schema
    required: tuple[str, ...]  # in every row
    expected: tuple[str, ...] = ()  # among the columns
    known: tuple[str, ...] = ()  # to suggest for a slip
    # Its JSON and SQLite files are written by programs: unless their dates are odd, nothing needs respelling.
    from_dumps: bool = False
    # Refuses a file by its columns, given in lower case and without punctuation, and the fields among them.
    check_names: Callable[[set[str], set[str]], None] = lambda names, found: None
    aliases: dict[str, list[str]] = field(default_factory=dict)  # besides those of all kinds


@dataclass(frozen=True)
class ReadSpec:
    fields: Fields
    hints: Hints
    # A reader may drop rows that it can tell are outside this, and says how many it dropped.
    selection: Selection = Selection()


class Reject(NamedTuple):
    line: int
    reason: str
    record: bytes


class Batch(NamedTuple):
    rows: pa.Table
    rejects: list[Reject]
    # Some of the rows, in rising order, as they came. It holds on to the whole block.
    origin: Callable[[RowIndices], Records] | None = None
    unselected: int = 0  # lines that the reader dropped

    def reject_rows(self, reasons: dict[int, str]) -> Batch:
        """With these rows moved to the rejects."""
        if not reasons:
            return self
        origin, bad = self.origin, sorted(reasons)
        assert origin
        records, good = origin(np.array(bad)), np.delete(np.arange(len(self.rows)), bad)
        refused = zip(bad, records.lines.tolist(), records.text.to_pylist(), strict=True)
        rejects = self.rejects + [Reject(line, reasons[row], text.rstrip(b"\r\n")) for row, line, text in refused]
        return Batch(self.rows.take(good), sorted(rejects), lambda wanted: origin(good[wanted]), self.unselected)


@dataclass(frozen=True)
class InputTable:
    """A file, or one in an archive. Its blocks are cut in order, and may then be parsed on any thread."""

    name: str
    found: frozenset[str]
    blocks: Iterator[Callable[[], Batch]]
    member: str = ""  # its own name in an archive

    def peek(self) -> tuple[pa.Table | None, InputTable]:
        """The rows of the first block, if there is one, and the table to read on from its start."""
        if (parse := next(self.blocks, None)) is None:
            return None, self
        first = parse()
        return first.rows, replace(self, blocks=itertools.chain([lambda: first], self.blocks))


@contextmanager
def errors_naming_file(file: str, progress: Callable[[], str] = str) -> Iterator[None]:
    """Say in which file, and how far into it, the reading stopped."""
    try:
        yield
    except UnreadableError as error:
        raise InputError(f"{file} {error.finding}{progress()}. {error.advice}\nNothing from it was stored.") from None
