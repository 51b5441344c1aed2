"""Reading compressed files strictly: every byte must belong to a stream that ends.

The libraries' own readers are lenient. zstandard's stops quietly in a cut-off frame, those of bz2 and lzma take a
damaged later stream for trailing garbage, and gzip's skips a zeroed one.
"""

from __future__ import annotations

import bz2
import io
import lzma
from collections.abc import Callable, Generator
from typing import Any, BinaryIO, Protocol

import numpy as np
import zstandard
from isal import igzip_lib

from tastemill.engine.task import report_progress
from tastemill.errors import UnreadableError

READ_BYTES = 1 << 20
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
ZSTD_WINDOW = 1 << 31  # what the real dumps declare
PIECE_BYTES = 256 << 10  # inflated at once: it stays in the cache, and the bzip2 decoder holds the GIL no longer
BZIP2_END = 0x177245385090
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


def read_fully(stream: Stream, buffer: memoryview) -> int:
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
        report_progress(len(content))
        return content

    def readinto(self, buffer: memoryview) -> int:
        size: int = self._file.readinto(buffer)
        report_progress(size)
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
                content = self._decompressor.decompress(compressed, min(len(buffer), PIECE_BYTES))
            except (OSError, lzma.LZMAError, igzip_lib.IsalError) as error:  # type: ignore[misc]
                raise DamagedStream(f"is damaged in {self._name} stream {self._number} ({error})") from None
            if content:
                np.frombuffer(buffer, np.uint8)[: len(content)] = np.frombuffer(content, np.uint8)  # without the GIL
                return len(content)


class SeekableBzip2:
    """Five times as fast as libbz2, but not inside an archive. Its parallel mode would skip a damaged stream."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        import indexed_bzip2

        self._file, self._size, self._reported = _Watched(file), size, 0
        self._reader = indexed_bzip2.IndexedBzip2File(self._file, parallelization=1)

    def readinto(self, buffer: memoryview) -> int:
        try:
            size = int(self._reader.raw.readinto(buffer[:PIECE_BYTES]))
        except (RuntimeError, ValueError, IndexError) as error:
            if self._reader.tell_compressed() > 8 * self._size - 64:
                raise self._file.fault or DamagedStream("ends in the middle of a bzip2 stream") from None
            raise self._file.fault or DamagedStream(f"is damaged in a bzip2 stream ({str(error).strip()})") from None
        position = self._reader.tell_compressed() // 8
        if not size and (position != self._size or not self._ends_whole()):
            raise self._file.fault or DamagedStream("is damaged after a bzip2 stream (what follows is not another)")
        report_progress(position - self._reported)
        self._reported = position
        return size

    def _ends_whole(self) -> bool:
        """The decoder overlooks one further byte. A stream ends in 48 fixed bits, 32 of checksum, and padding."""
        self._file.seek(max(self._size - 11, 0))
        tail = int.from_bytes(self._file.read(11))
        return any(tail >> 32 + padding & (1 << 48) - 1 == BZIP2_END for padding in range(8))

    def close(self) -> None:
        self._reader.close()


class _Watched(io.RawIOBase):
    """Keeps a store's error, which the decoder would turn into one of its own."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.fault: Exception | None = None

    def read(self, size: int = -1) -> bytes:
        try:
            return self._file.read(size)
        except Exception as error:
            self.fault = error
            return b""

    def seek(self, offset: int, whence: int = 0) -> int:
        return self._file.seek(offset, whence)

    def seekable(self) -> bool:
        return True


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
    """Passes the file's bytes on, and hops from header to header in them to know whether the last frame ends."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._headers = file, _zstd_headers()
        self._skip, self._size = next(self._headers)
        self._header = b""

    def read(self, size: int) -> bytes:
        chunk = self._file.read(READ_BYTES)
        if not chunk and (self._skip or self._header or self._size != len(ZSTD_MAGIC)):
            raise DamagedStream("ends in the middle of a zstd frame")
        at = self._skip
        while at < len(chunk):
            more = chunk[at : at + self._size - len(self._header)]
            self._header, at = self._header + more, at + len(more)
            if len(self._header) == self._size:
                (skip, self._size), self._header = self._headers.send(self._header), b""
                at += skip
        self._skip = at - len(chunk)
        return chunk


def _zstd_headers() -> Generator[tuple[int, int], bytes]:
    """As RFC 8878 lays them out. Yields the bytes to skip and then to send. Only a frame's start asks for four."""
    skip = 0
    while True:
        magic = yield skip, len(ZSTD_MAGIC)
        if _is_skippable(magic):
            skip = int.from_bytes((yield 0, 2) + (yield 0, 2), "little")
            continue
        if magic != ZSTD_MAGIC:
            raise DamagedStream("is damaged after a zstd frame (what follows is not another)")
        descriptor = yield 0, 1
        skip, last = zstandard.frame_header_size(magic + descriptor) - len(magic + descriptor), False
        while not last:
            bits = int.from_bytes((yield skip, 3), "little")
            last, is_run = bool(bits & 1), bits >> 1 & 3 == 1
            skip = 1 if is_run else bits >> 3
        skip += descriptor[0] & 4  # the checksum


def _is_skippable(magic: bytes) -> bool:
    return magic[1:4] == b"\x2a\x4d\x18" and magic[0] >> 4 == 5
