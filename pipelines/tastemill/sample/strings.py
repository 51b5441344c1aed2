"""Builds whole Arrow columns of names and ids at once, which is far faster than formatting each in Python."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

DIGITS = np.frombuffer(b"0123456789abcdefghijklmnopqrstuvwxyz", np.uint8)  # the ASCII code of each digit's value


def concat(*pieces: str | pa.StringArray) -> pa.StringArray:
    """Join string columns row by row. A plain string goes into every row, and a null makes its whole row null."""
    return pc.binary_join_element_wise(*pieces, "")


def base36(numbers: NDArray[np.int64]) -> pa.StringArray:
    """Write numbers in base 36, as Reddit writes its ids. All are padded with zeros to the width of the largest."""
    largest = int(numbers.max(initial=0))
    width = len(np.base_repr(largest, 36))
    place_values = 36 ** np.arange(width)[::-1]
    return from_ascii(DIGITS[numbers[:, None] // place_values % 36])


def from_ascii(codes: NDArray[np.uint8]) -> pa.StringArray:
    """Make a string of each row of `codes`, which is (strings, width)."""
    count, width = codes.shape
    fixed_width = pa.Array.from_buffers(pa.binary(width), count, [None, pa.py_buffer(codes)])
    return fixed_width.cast(pa.string())
