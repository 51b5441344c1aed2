"""How a delimited file parts its cells and its records."""

from __future__ import annotations

import csv
import io
import itertools
import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tastemill.ingest.columns import TITLE_ROWS
from tastemill.ingest.fields import ReadSpec
from tastemill.ingest.readers.cells import header_row
from tastemill.ingest.readers.lines import Records, value_bytes

SEPARATORS = ",;\t|"


def judge_dialect(head: str, wanted: ReadSpec) -> Dialect:
    separator = max(SEPARATORS, key=lambda mark: _fitness(head, mark, wanted))
    # With a space after each separator, a value starts after it. Else that space is part of the text.
    rows = _first_rows(head, separator)
    spaced = all(cell.startswith(" ") for cell in rows[header_row(rows, wanted)[1]][1:])
    return Dialect(separator, spaced, "\r" if re.match("[^\r\n]*\r+[^\r\n]", head) else "\n")


def _first_rows(head: str, separator: str) -> list[list[str]]:
    return list(itertools.islice(csv.reader(io.StringIO(head, newline=""), delimiter=separator), TITLE_ROWS))


def _fitness(head: str, separator: str, wanted: ReadSpec) -> tuple[int, int]:
    rows = _first_rows(head, separator)
    score, row = header_row(rows, wanted)
    return score, len(rows[row])


@dataclass(frozen=True)
class Dialect:
    separator: str
    spaced: bool
    newline: str

    def cells(self, records: Records) -> list[list[str]]:
        return [self._split(text.decode(errors="surrogateescape").rstrip("\r\n")) for text in records.text.to_pylist()]

    def _split(self, record: str) -> list[str]:
        try:
            return next(csv.reader([record], delimiter=self.separator, skipinitialspace=self.spaced))
        except csv.Error:  # a bare carriage return outside quotes
            return [record]

    def ends_record(self, lines: pa.BinaryArray) -> NDArray[np.bool_] | None:
        """A quote opens only at the start of a value. Where every other one stands there, it is enough to count."""
        content = value_bytes(lines)
        quotes = np.flatnonzero(content == ord('"'))
        opening = quotes[::2]
        before = content[opening[opening > 0] - 1]
        if self.spaced or not np.isin(before, list(f'{self.separator}"{self.newline}'.encode())).all():
            return self._ends_by_grammar(lines)
        ends = np.frombuffer(lines.buffers()[1], np.int32)[1 : len(lines) + 1]
        outside: NDArray[np.bool_] = quotes.searchsorted(ends) % 2 == 0
        return None if outside.all() else outside

    def _ends_by_grammar(self, lines: pa.BinaryArray) -> NDArray[np.bool_] | None:
        """For text such as 5'11"."""
        mark, space = f"\\x{ord(self.separator):02x}", " " * self.spaced
        inside, rest = '(?:[^"]|"")*', f'(?:[^"{mark}][^{mark}]*)?'
        value = f'{space and " *"}(?:"{inside}"{rest}|(?:[^"{space}{mark}][^{mark}]*)?)'
        quoted = np.flatnonzero(pc.match_substring(lines, '"'))
        some = lines.take(quoted)
        from_outside = np.asarray(pc.match_substring_regex(some, f"^{value}(?:{mark}{value})*$"))
        if from_outside.all():
            return None
        from_inside = np.asarray(pc.match_substring_regex(some, f'^{inside}"{rest}(?:{mark}{value})*$'))
        steps = zip(from_outside.tolist(), from_inside.tolist(), strict=True)
        outside = list(itertools.accumulate(steps, lambda outside, step: step[not outside], initial=True))
        # A line without a quote changes nothing.
        return np.repeat(outside, np.diff(quoted, prepend=0, append=len(lines)))
