"""Rewriting a JSON array, or a series of pretty-printed objects, as JSON lines for the reader of that format.

The text is streamed, so memory holds little more than one record however large the array is.
"""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Iterator

from tastemill.errors import UnreadableError
from tastemill.ingest.readers.decompress import READ_BYTES, DamagedStream
from tastemill.ingest.readers.lines import MAX_RECORD_LENGTH, record_too_long
from tastemill.ingest.readers.text import SAMPLE_BYTES, IteratorStream, PeekableStream

SNIFFED_BYTES = 64 << 10  # how much of a file's start shows whether it is JSON lines
MAX_TOKEN_LENGTH = 16  # longer than any literal or escape that the end of the buffer may have cut in two

_NOT_JSON_LINES = re.compile(
    rb"""
    \s* (
        \[                                          # an array
      | \{ \s* [\r\n]                               # a brace alone on its line
      | \{ [^\r\n]* [,{\[] \s* [\r\n] [ \t]+ \S     # an object that continues on an indented line
    )
    """,
    re.VERBOSE,
)
_SEPARATORS = re.compile(r"[\s,\ufeff]*")  # U+FEFF is a byte order mark
_DECODER = json.JSONDecoder()


def is_json_lines(head: bytes) -> bool:
    """Return whether JSON text that starts with these bytes has one record on each line."""
    return not _NOT_JSON_LINES.match(head[:SNIFFED_BYTES])


def as_json_lines(stream: PeekableStream) -> PeekableStream:
    """Return a stream of the same records, each on a line of its own."""
    return PeekableStream(IteratorStream(_records_as_lines(stream)), SAMPLE_BYTES)


def _records_as_lines(stream: PeekableStream) -> Iterator[bytes]:
    # Bytes that are not UTF-8 pass through as they are, so that only their own row is rejected.
    utf8_decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
    text = ""  # the buffer, of which the part before `position` has been dealt with
    position = 0
    record_number = 1
    in_array = False
    at_eof = False
    while True:
        position = _skip_separators(text, position)
        if text.startswith("]" if in_array else "[", position):
            in_array = not in_array
            position += 1
            continue

        end = _end_of_record(text, position, record_number)
        if end is not None:
            line = text[position:end].replace("\r", " ").replace("\n", " ")
            yield line.encode(errors="surrogateescape") + b"\n"
            position = end
            record_number += 1
            continue

        partial_record = text[position:]
        if at_eof:
            if partial_record or in_array:
                raise DamagedStream(f"ends in the middle of its JSON, in record {record_number:,}")
            return
        if len(partial_record) > MAX_RECORD_LENGTH:
            raise record_too_long(f"record {record_number:,}")
        # A long record is parsed again from its start after each read. Doubling the buffer keeps that linear.
        chunk = stream.read(max(READ_BYTES, len(partial_record)))
        at_eof = not chunk
        text = partial_record + utf8_decoder.decode(chunk, final=at_eof)
        position = 0


def _skip_separators(text: str, position: int) -> int:
    separators = _SEPARATORS.match(text, position)
    assert separators  # the pattern also matches the empty string
    return separators.end()


def _end_of_record(text: str, start: int, record_number: int) -> int | None:
    """Return where the JSON value at `start` ends, or None if the text ends first. Raise if the value is invalid."""
    try:
        _, end = _DECODER.raw_decode(text, start)
    except RecursionError:
        raise UnreadableError(f"nests record {record_number:,} deeper than the parser's limit of about 1,000") from None
    except ValueError as error:
        # A record that only lacks its end fails at or near the end of the text, or in a string that runs up to there.
        # Not every ValueError is a JSONDecodeError with a position: an overlong integer gives a plain one.
        is_near_end = len(text) - getattr(error, "pos", 0) <= MAX_TOKEN_LENGTH
        if is_near_end or str(error).startswith("Unterminated"):
            return None
        reason = getattr(error, "msg", error)
        raise UnreadableError(f"is not valid JSON in record {record_number:,} ({reason})") from None
    return end
