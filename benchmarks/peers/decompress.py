"""Decompress a zst file into a reused buffer, and do nothing else. No reader of the file in Python can be faster.

Usage: decompress.py DUMP
"""

import sys

import zstandard


def main(dump: str) -> None:
    """Read the whole file."""
    buffer = bytearray(4 << 20)
    decompressor = zstandard.ZstdDecompressor(max_window_size=2**31)
    with open(dump, "rb") as file:
        reader = decompressor.stream_reader(file, read_size=1 << 20)
        while reader.readinto(buffer):
            pass


if __name__ == "__main__":
    main(*sys.argv[1:])
