"""Looking at the start of a stream, and reading text as UTF-8."""

from __future__ import annotations

import codecs
from collections.abc import Iterator

from tastemill.errors import UnreadableError
from tastemill.ingest.readers.decompress import READ_BYTES, Stream, read_fully

SAMPLE_BYTES = 8 << 20
ENCODINGS = [
    "ascii",
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
    "utf-32",
    "cp1252",
    "mac-roman",
    "cp437",
]


class PeekableStream:
    """A stream whose first bytes can be seen before they are read."""

    def __init__(self, stream: Stream, size: int = 512) -> None:
        buffer = memoryview(bytearray(size))
        self.head = bytes(buffer[: read_fully(stream, buffer)])
        self._stream, self._unread = stream, memoryview(self.head)

    def peek_sample(self) -> PeekableStream:
        return PeekableStream(self, SAMPLE_BYTES)

    def readinto(self, buffer: memoryview) -> int:
        if not (size := min(len(self._unread), len(buffer))):
            return self._stream.readinto(buffer)
        buffer[:size], self._unread = self._unread[:size], self._unread[size:]
        return size

    def read(self, size: int) -> bytes:
        if not self._unread and hasattr(self._stream, "read"):
            return bytes(self._stream.read(size))
        buffer = memoryview(bytearray(size))
        return bytes(buffer[: read_fully(self, buffer)])


class IteratorStream:
    """A stream of what an iterator yields."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._unread = filter(None, chunks), memoryview(b"")

    def readinto(self, buffer: memoryview) -> int:
        self._unread = self._unread or memoryview(next(self._chunks, b""))
        size = min(len(self._unread), len(buffer))
        buffer[:size], self._unread = self._unread[:size], self._unread[size:]
        return size


def guess_encoding(sample: bytes) -> str:
    import chardet

    return chardet.detect(sample, include_encodings=ENCODINGS, max_bytes=SAMPLE_BYTES)["encoding"] or "utf-8"


def check_single_encoding(sample: bytes, encoding: str) -> None:
    """One bad byte makes UTF-8 pass for an older encoding, in which every other accent would be garbled."""
    if not codecs.lookup(encoding).name.startswith(("ascii", "utf")):
        text = sample.decode(errors="replace")
        if len(text) - len(text.encode("ascii", "ignore")) > 2 * text.count("\ufffd"):
            raise UnreadableError(
                "is mostly UTF-8, but not wholly", "With `encoding` utf-8, the rows that are not go to `rejects`."
            )


def as_utf8(stream: PeekableStream, encoding: str) -> PeekableStream:
    """UTF-8 passes unchecked, so that a bad byte in it costs only its row."""
    if codecs.lookup(encoding).name in ("ascii", "utf-8", "utf-8-sig"):
        return stream
    return PeekableStream(IteratorStream(_transcoded(stream, encoding)), SAMPLE_BYTES)


def _transcoded(stream: PeekableStream, encoding: str) -> Iterator[bytes]:
    try:
        for text in codecs.iterdecode(iter(lambda: stream.read(READ_BYTES), b""), encoding):
            yield text.encode()
    except UnicodeError as error:
        raise UnreadableError(f"is not {encoding} text ({error})", "Name its encoding with `encoding`.") from None
