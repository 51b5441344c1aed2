"""Every write to a lake: files are drafted under `_staging/`, and a folder is then published whole."""

from __future__ import annotations

import errno
import os
import posixpath
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from tastemill.errors import TastemillError, UsageError, translate_io_errors
from tastemill.lake.storage_path import RECEIPT, Receipt, StoragePath, StoredFile

FORMAT = 1
MARKER = "_lake.json"
STAGING = "_staging"


class Marker(msgspec.Struct):
    format: int


def check_format(lake: StoragePath) -> None:
    try:
        found = msgspec.json.decode(lake.read(MARKER), type=Marker).format if lake.has(MARKER) else FORMAT
    except msgspec.DecodeError:
        raise TastemillError(
            f'{lake.url}/{MARKER} is damaged. Unless a newer Tastemill wrote it, put {{"format": {FORMAT}}} in it.'
        ) from None
    if found > FORMAT:
        raise TastemillError(
            f"The lake {lake.url} has format {found}, and this Tastemill reads up to {FORMAT}. Upgrade Tastemill."
        )


def require_lake(lake: StoragePath) -> StoragePath:
    if not lake.has(MARKER):
        raise UsageError(f"There is no lake at {lake.url}. Name one with --lake.")
    check_format(lake)
    return lake


def create(lake: StoragePath) -> None:
    if not lake.has(MARKER):
        replace(lake, MARKER, msgspec.json.encode(Marker(FORMAT)))


@contextmanager
def ignore_if_read_only() -> Iterator[None]:
    """A lake that may not be written can still serve what it holds. Any other fault, such as a full disk, is raised."""
    try:
        yield
    except OSError as error:
        if not isinstance(error, PermissionError) and error.errno != errno.EROFS:
            raise


def replace(lake: StoragePath, name: str, content: bytes, owner: str = "") -> None:
    """Write one small file so that no reader sees a part of it."""
    target = (lake / name).path
    if lake.on_disk:
        aside = _staging(lake, owner)
        _write(aside, content)
        os.makedirs(posixpath.dirname(target), exist_ok=True)
        os.replace(aside.path, target)
    else:
        _write(lake / name, content)


@dataclass
class Draft:
    """A folder that is being written. Several threads, or copies on several workers, may write to it."""

    folder: StoragePath
    files: dict[str, StoredFile] = field(default_factory=dict)

    @classmethod
    def begin(cls, lake: StoragePath, owner: str = "") -> Draft:
        """`owner` is the attempt whose life keeps `clean` away from it."""
        return cls(_staging(lake, owner))

    def write(self, name: str, content: bytes | memoryview) -> None:
        _write(self.folder / name, content)
        self.files[name] = StoredFile(len(content), xxhash.xxh3_64_hexdigest(content))

    def write_table(self, name: str, table: pa.Table, **options: Any) -> None:
        sink = pa.BufferOutputStream()
        pq.write_table(table, sink, **{"compression": "zstd", "compression_level": 1, **options})
        self.write(name, memoryview(sink.getvalue()))

    def write_mappable(self, name: str, table: pa.Table) -> None:
        columns = [column.combine_chunks() for column in table.columns]
        with pa.ipc.new_file(sink := pa.BufferOutputStream(), table.schema) as writer:
            writer.write_batch(pa.record_batch(columns, schema=table.schema))
        self.write(name, memoryview(sink.getvalue()))

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError):  # an earlier try has removed it
            self.folder.fs.rm_file((self.folder / name).path)
        del self.files[name]

    def split_off(self, subfolder: str) -> Draft:
        """Take a subfolder out, to publish it elsewhere."""
        names = [name for name in self.files if name.startswith(f"{subfolder}/")]
        return Draft(self.folder / subfolder, {name.partition("/")[2]: self.files.pop(name) for name in names})

    def publish(self, target: StoragePath, step: str, seconds: float, summary: Any) -> None:
        """Make `target` hold these files. If another attempt got there first, it wrote the same ones."""
        receipt = msgspec.json.encode(Receipt(step, round(seconds, 3), dict(sorted(self.files.items())), summary))
        if target.on_disk:
            _write(self.folder / RECEIPT, receipt)
            for name in self.files:  # the draft of an attempt that was taken for lost may have been cleaned away
                os.stat((self.folder / name).path)
            _rename(self.folder.path, target)
        elif not target.is_published():
            for name in self.files:
                target.fs.cp_file((self.folder / name).path, (target / name).path)
            _write(target / RECEIPT, receipt)
        self.discard()

    def discard(self) -> None:
        with suppress(TastemillError), translate_io_errors():  # what stays behind is only litter
            self.folder.remove()


def _staging(lake: StoragePath, owner: str) -> StoragePath:
    return lake / STAGING / f"{owner}-{uuid.uuid4().hex}".lstrip("-")


def _write(file: StoragePath, content: bytes | memoryview) -> None:
    if not file.on_disk:
        file.fs.pipe_file(file.path, bytes(content))
        return
    os.makedirs(posixpath.dirname(file.path), exist_ok=True)
    with open(file.path, "wb") as stream:
        stream.write(content)
        stream.flush()
        os.fsync(stream.fileno())


def _rename(draft: str, target: StoragePath) -> None:
    parent = posixpath.dirname(target.path)
    os.makedirs(parent, exist_ok=True)
    for folder, _, _ in os.walk(draft):
        _sync_folder(folder)
    try:
        os.rename(draft, target.path)  # fsspec's mv would put the draft inside an existing target
    except OSError:
        if not target.is_published():
            raise
    _sync_folder(parent)


def _sync_folder(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
