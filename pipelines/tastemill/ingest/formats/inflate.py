"""Reading compressed files strictly: every byte must belong to a stream that ends.

The libraries' own readers are lenient. zstandard's stops quietly in a cut-off frame, those of bz2 and lzma take a
damaged later stream for trailing garbage, and gzip's skips a zeroed one.
"""

from __future__ import annotations

import bz2
import lzma
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO, Protocol

import numpy as np
import zstandard
from isal import igzip_lib

from tastemill.errors import UnreadableError
from tastemill.steps.task import advance

READ_BYTES = 1 << 20
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
ZSTD_WINDOW = 1 << 31  # what the real dumps declare
BEST_RATIO = 30  # twice what the real dumps reach


class DamagedStream(UnreadableError):
    def __init__(self, finding: str) -> None:
        super().__init__(finding, "The download is probably incomplete: fetch it again and rerun.")


class Stream(Protocol):
    def readinto(self, buffer: memoryview, /) -> int: ...


def compression_of(head: bytes) -> str | None:
    if head.startswith(ZSTD_MAGIC) or _is_skippable(head):
        return "zstd"
    magics = {"bzip2": b"BZh", "xz": b"\xfd7zXZ\0", "gzip": b"\x1f\x8b"}
    return next((name for name, magic in magics.items() if head.startswith(magic)), None)


def window_memory(head: bytes, size: int) -> int:
    """The bytes that inflating holds. Only the part of a zstd window that is filled takes memory."""
    if compression_of(head) != "zstd":
        return 0
    try:
        window = zstandard.get_frame_parameters(head).window_size if head.startswith(ZSTD_MAGIC) else ZSTD_WINDOW
    except zstandard.ZstdError:
        return 0
    return min(window, size * BEST_RATIO)


def inflate(file: Any, compression: str) -> Stream:
    if compression == "zstd":
        return _Zstd(file)
    decompressors: dict[str, Callable[[], Any]] = {
        "bzip2": bz2.BZ2Decompressor,
        "xz": lambda: lzma.LZMADecompressor(lzma.FORMAT_XZ),
        "gzip": lambda: igzip_lib.IgzipDecompressor(flag=igzip_lib.DECOMP_GZIP),
    }
    return _Streams(file, compression, decompressors[compression])


def fill(stream: Stream, buffer: memoryview) -> int:
    """Read until the buffer is full or the stream has ended."""
    filled = 0
    while filled < len(buffer) and (size := stream.readinto(buffer[filled:])):
        filled += size
    return filled


class Counted:
    """Reports what is read as the step's progress."""

    def __init__(self, file: Any) -> None:
        self._file = file

    def read(self, size: int) -> bytes:
        content: bytes = self._file.read(size)
        advance(len(content))
        return content

    def readinto(self, buffer: memoryview) -> int:
        size: int = self._file.readinto(buffer)
        advance(size)
        return size


class _Streams:
    def __init__(self, file: BinaryIO, name: str, new_decompressor: Callable[[], Any]) -> None:
        self._file, self._name, self._new_decompressor = file, name, new_decompressor
        self._decompressor, self._number = new_decompressor(), 1

    def readinto(self, buffer: memoryview) -> int:
        while True:
            compressed = b""
            if self._decompressor.eof:
                if not (compressed := self._decompressor.unused_data or self._file.read(READ_BYTES)):
                    return 0
                self._decompressor, self._number = self._new_decompressor(), self._number + 1
            elif self._decompressor.needs_input and not (compressed := self._file.read(READ_BYTES)):
                raise DamagedStream(f"ends in the middle of {self._name} stream {self._number}")
            try:
                content = self._decompressor.decompress(compressed, min(len(buffer), READ_BYTES))
            except (OSError, lzma.LZMAError, igzip_lib.IsalError) as error:  # type: ignore[misc]
                raise DamagedStream(f"is damaged in {self._name} stream {self._number} ({error})") from None
            if content:
                np.frombuffer(buffer, np.uint8)[: len(content)] = np.frombuffer(content, np.uint8)  # without the GIL
                return len(content)


class _Zstd:
    def __init__(self, file: BinaryIO) -> None:
        # The frames are an object of their own: in a reference cycle, the window would outlive the stream.
        frames: Any = _WholeFrames(file)
        decompressor = zstandard.ZstdDecompressor(max_window_size=ZSTD_WINDOW)
        self._reader = decompressor.stream_reader(frames, read_across_frames=True)

    def readinto(self, buffer: memoryview) -> int:
        try:
            return int(self._reader.readinto(buffer))
        except zstandard.ZstdError as error:
            raise DamagedStream(f"is damaged in a zstd frame ({error})") from None


class _WholeFrames:
    """The file's bytes, block by block as RFC 8878 lays them out, to know whether the last frame ends."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._pieces = self._walk()

    def read(self, size: int) -> bytes:
        return next(self._pieces, b"")

    def _walk(self) -> Iterator[bytes]:
        while magic := self._file.read(4):
            if _is_skippable(magic):
                left = int.from_bytes(self._exactly(4), "little")
                while left:
                    left -= len(self._exactly(min(left, READ_BYTES)))
                continue
            if magic != ZSTD_MAGIC:
                raise DamagedStream("is damaged after a zstd frame (what follows is not another)")
            header = magic + self._exactly(1)
            has_checksum = header[4] & 4
            yield header + self._exactly(zstandard.frame_header_size(header) - len(header))
            last = False
            while not last:
                header = self._exactly(3)
                bits = int.from_bytes(header, "little")
                last, is_run, size = bool(bits & 1), bits >> 1 & 3 == 1, bits >> 3
                yield header + self._exactly((1 if is_run else size) + (4 if last and has_checksum else 0))

    def _exactly(self, size: int) -> bytes:
        if len(content := self._file.read(size)) < size:
            raise DamagedStream("ends in the middle of a zstd frame")
        return content


def _is_skippable(magic: bytes) -> bool:
    return magic[1:4] == b"\x2a\x4d\x18" and magic[0] >> 4 == 5
