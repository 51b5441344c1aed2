"""One reader for people's tables, whatever kind of input they hold."""

from __future__ import annotations

import codecs
import errno
import json
import tarfile
import zipfile
import zlib
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any

from tastemill.errors import UnreadableError
from tastemill.ingest.discovery import InputFile, is_companion
from tastemill.ingest.fields import InputTable, ReadSpec, errors_naming_file
from tastemill.ingest.readers import sqlite
from tastemill.ingest.readers.decompress import Counted, DamagedStream, SeekableBzip2, compression_of, inflate
from tastemill.ingest.readers.delimited import read_delimited
from tastemill.ingest.readers.json_array import as_json_lines, is_json_lines
from tastemill.ingest.readers.json_lines import read_json_lines
from tastemill.ingest.readers.parquet import read_parquet
from tastemill.ingest.readers.sheets import read_workbook
from tastemill.ingest.readers.text import PeekableStream, as_utf8, check_single_encoding, guess_encoding

ZIP_MAGIC, PARQUET_MAGIC, OLD_EXCEL_MAGIC = b"PK\x03\x04", b"PAR1", b"\xd0\xcf\x11\xe0"
DEEPEST_ARCHIVE = 4
PADDING = "\0\ufeff \t\r\n"


def read_tables(file: InputFile, wanted: ReadSpec) -> Generator[InputTable]:
    """The file's table, or those in its archive. Each must be read to its end before the next is asked for."""
    with file.open() as raw:
        if file.head.startswith(PARQUET_MAGIC):
            yield read_parquet(raw, str(file), wanted)
        elif file.head.startswith(OLD_EXCEL_MAGIC):
            yield read_workbook(raw, str(file), wanted)
        elif file.head.startswith(ZIP_MAGIC):
            yield from _read_zip(raw, str(file), wanted)
        elif compression_of(file.head) == "bzip2" and raw.seekable():
            with closing(SeekableBzip2(raw, file.size)) as inflated:
                yield from _read_stream(PeekableStream(inflated), str(file), wanted, packed=1)
        else:
            yield from _read_stream(PeekableStream(Counted(raw)), str(file), wanted, packed=0)


def _read_stream(stream: PeekableStream, name: str, wanted: ReadSpec, packed: int) -> Iterator[InputTable]:
    """`packed` counts the layers of compression and archives around the stream."""
    if packed > DEEPEST_ARCHIVE:
        raise UnreadableError(f"is packed in more than the limit of {DEEPEST_ARCHIVE} layers", "Unpack it first.")
    if compression := compression_of(stream.head):
        yield from _read_stream(PeekableStream(inflate(stream, compression)), name, wanted, packed + 1)
    elif stream.head[257:262] == b"ustar":
        yield from _read_tar(stream, name, wanted, packed + 1)
    elif stream.head.startswith((ZIP_MAGIC, PARQUET_MAGIC, sqlite.MAGIC)):
        raise UnreadableError("holds a zip, xlsx, Parquet or SQLite file inside another", "Unpack it first.")
    else:
        with errors_naming_file(name):
            yield _read_text(stream.peek_sample(), name, wanted, padded=packed > 0)


def _read_text(stream: PeekableStream, name: str, wanted: ReadSpec, padded: bool) -> InputTable:
    # JSON names its own encodings. Guessing another would garble a whole dump for the sake of one bad byte.
    encoding = wanted.hints.encoding or json.detect_encoding(stream.head.lstrip(b"\0")[:4])
    start = stream.head[:4096].decode(encoding, "replace").lstrip(PADDING)
    if start.startswith("{") or (start.startswith("[") and start[1:].lstrip().startswith(("{", "]"))):
        text = as_utf8(stream, encoding)
        lines = text if is_json_lines(text.head.removeprefix(codecs.BOM_UTF8)) else as_json_lines(text)
        return read_json_lines(lines, name, wanted, padded)
    if not wanted.hints.encoding:
        check_single_encoding(stream.head, encoding := guess_encoding(stream.head))
    return read_delimited(as_utf8(stream, encoding), name, wanted)


def _read_tar(stream: PeekableStream, name: str, wanted: ReadSpec, packed: int) -> Iterator[InputTable]:
    source: Any = stream
    with _archive_errors(), tarfile.open(fileobj=source, mode="r|", bufsize=64 << 10) as archive:
        for member in archive:
            if member.isfile() and not is_companion(member.name):
                content = archive.extractfile(member)
                yield from _read_member(content, name, member.name, wanted, packed)
        # tarfile takes a missing or damaged header for the end. A whole archive ends in blocks of zeros.
        whole = archive.fileobj.tell() == archive.offset + tarfile.BLOCKSIZE
        while rest := archive.fileobj.read(1 << 20):
            whole &= not rest.strip(b"\0")
        if not whole:
            raise DamagedStream("is a tar archive that is cut off or damaged")


def _read_zip(raw: Any, name: str, wanted: ReadSpec) -> Iterator[InputTable]:
    with _archive_errors(), zipfile.ZipFile(raw) as archive:
        names = archive.namelist()
        if "xl/workbook.xml" in names or "content.xml" in names:
            yield read_workbook(raw, name, wanted)
            return
        for member in sorted(names):
            if not member.endswith("/") and not is_companion(member):
                with archive.open(member) as content:
                    yield from _read_member(content, name, member, wanted, packed=1)


def _read_member(content: Any, archive: str, name: str, wanted: ReadSpec, packed: int) -> Iterator[InputTable]:
    for table in _read_stream(PeekableStream(_Member(content)), f"{archive}:{name}", wanted, packed):
        yield replace(table, member=name.rpartition("/")[2])


class _Member:
    """A file in an archive. It is read long after the loop that opened it has yielded."""

    def __init__(self, content: Any) -> None:
        self._content = content

    def readinto(self, buffer: memoryview) -> int:
        with _archive_errors():
            return int(self._content.readinto(buffer))


@contextmanager
def _archive_errors() -> Iterator[None]:
    try:
        yield
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeDecodeError) as error:
        raise DamagedStream(f"is an archive that cannot be read ({error})") from None
    except OSError as error:
        if error.errno not in (errno.EINVAL, None):  # a seek to a wrong offset, or bad bzip2 data
            raise
        raise DamagedStream(f"is an archive that cannot be read ({error})") from None
