"""Inflating a zst file into a reused buffer, and nothing else: `inflate.py DUMP`."""

import sys

import zstandard

buffer = bytearray(4 << 20)
with open(sys.argv[1], "rb") as file:
    reader = zstandard.ZstdDecompressor(max_window_size=2**31).stream_reader(file, read_size=1 << 20)
    while reader.readinto(buffer):
        pass
