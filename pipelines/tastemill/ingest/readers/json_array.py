"""A JSON array, or objects that span lines, as JSON lines. Only one object is in memory at a time."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Iterator

from tastemill.errors import UnreadableError
from tastemill.ingest.readers.decompress import READ_BYTES, DamagedStream
from tastemill.ingest.readers.lines import MAX_RECORD_LENGTH, record_too_long
from tastemill.ingest.readers.text import SAMPLE_BYTES, IteratorStream, PeekableStream

_BETWEEN = re.compile(r"[\s,\ufeff]*")
_DECODER = json.JSONDecoder()


def is_json_lines(head: bytes) -> bool:
    return not re.match(rb"\s*(\[|\{\s*[\r\n]|\{[^\r\n]*[,{\[]\s*[\r\n][ \t]+\S)", head[:65536])


def as_json_lines(stream: PeekableStream) -> PeekableStream:
    return PeekableStream(IteratorStream(_objects(stream)), SAMPLE_BYTES)


def _objects(stream: PeekableStream) -> Iterator[bytes]:
    decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
    text, at, count, in_array, ended = "", 0, 0, False, False
    while True:
        at += len(_BETWEEN.match(text, at)[0])  # type: ignore[index]
        if text.startswith("]" if in_array else "[", at):
            at, in_array = at + 1, not in_array
            continue
        try:
            end = _DECODER.raw_decode(text, at)[1]
        except RecursionError:
            raise UnreadableError(f"nests record {count + 1:,} deeper than the parser's limit of about 1,000") from None
        except ValueError as error:
            if ended and not in_array and at == len(text):
                return
            # A record that only lacks its end fails at or near that end, or in a string that runs up to it.
            if len(text) - getattr(error, "pos", 0) > 16 and not str(error).startswith("Unterminated"):
                reason = getattr(error, "msg", error)
                raise UnreadableError(f"is not valid JSON in record {count + 1:,} ({reason})") from None
            if ended:
                raise DamagedStream(f"ends in the middle of its JSON, in record {count + 1:,}") from None
            if len(text) - at > MAX_RECORD_LENGTH:
                raise record_too_long(f"record {count + 1:,}") from None
            more = stream.read(max(READ_BYTES, len(text) - at))
            text, at, ended = text[at:] + decoder.decode(more, not more), 0, not more
            continue
        yield text[at:end].replace("\r", " ").replace("\n", " ").encode(errors="surrogateescape") + b"\n"
        at, count = end, count + 1
