"""A folder on any fsspec file system, and the receipt that marks one as published."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import fsspec
import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
from fsspec.implementations.local import LocalFileSystem, make_path_posix

from tastemill.errors import TastemillError, UsageError, without_secrets

T = TypeVar("T")
RECEIPT = "_receipt.json"


class StoredFile(msgspec.Struct, frozen=True):
    size: int
    xxh3: str


class Receipt(msgspec.Struct, frozen=True):
    step: str
    seconds: float
    files: dict[str, StoredFile]
    summary: Any


@dataclass(frozen=True)
class StoragePath:
    fs: fsspec.AbstractFileSystem
    path: str

    def __truediv__(self, name: str) -> StoragePath:
        return StoragePath(self.fs, f"{self.path}/{name}")

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def on_disk(self) -> bool:
        return isinstance(self.fs, LocalFileSystem)

    @property
    def url(self) -> str:
        return self.path if self.on_disk else without_secrets(self.fs.unstrip_protocol(self.path))

    def children(self) -> list[StoragePath]:
        try:
            return [StoragePath(self.fs, path.rstrip("/")) for path in sorted(self.fs.ls(self.path, detail=False))]
        except (FileNotFoundError, NotADirectoryError):
            return []

    def contains(self, other: StoragePath) -> bool:
        """Whether `other` is this folder or lies in it."""
        outer, inner = (os.path.realpath(f.path) if f.on_disk else f.url for f in (self, other))
        return f"{inner}/".startswith(f"{outer}/")

    def exists(self) -> bool:
        try:
            return bool(self.fs.exists(self.path))
        except TypeError as error:  # a store first meets its options when it is first used
            raise UsageError(f"The storage_options for {self.url} are wrong: {error}") from None

    def remove(self) -> None:
        """With all that it holds. fsspec's own `rm` would take brackets in a path for a pattern."""
        if self.on_disk:
            return shutil.rmtree(self.path)
        for path in self.fs.find(self.path):
            self.fs.rm_file(path)

    def has(self, name: str) -> bool:
        return (self / name).exists()

    def is_published(self) -> bool:
        return self.has(RECEIPT)

    def read(self, name: str) -> bytes:
        return bytes(self.fs.cat_file(f"{self.path}/{name}"))

    def read_json(self, name: str, shape: type[T]) -> T:
        try:
            return msgspec.json.decode(self.read(name), type=shape)
        except (msgspec.DecodeError, FileNotFoundError) as error:
            raise self._damaged(name, error) from None

    def read_table(self, name: str, columns: list[str] | None = None, **options: Any) -> pa.Table:
        try:
            with self._open(name) as file:
                return pq.ParquetFile(file, pre_buffer=not self.on_disk, **options).read(columns, use_threads=False)
        except (pa.ArrowInvalid, FileNotFoundError) as error:
            raise self._damaged(name, error) from None

    def read_mapped(self, name: str) -> pa.RecordBatch:
        """What `write_mappable` wrote. On a disk, only the pages that are used get read."""
        try:
            content = pa.memory_map(os.fsencode(f"{self.path}/{name}")) if self.on_disk else self.read(name)
            return pa.ipc.open_file(content).get_batch(0)
        except (pa.ArrowInvalid, FileNotFoundError) as error:
            raise self._damaged(name, error) from None

    def count_rows(self, name: str) -> int:
        with self._open(name) as file:
            return int(pq.read_metadata(file).num_rows)

    def summary(self, shape: type[T]) -> T:
        try:
            return msgspec.convert(self.read_json(RECEIPT, Receipt).summary, shape)
        except msgspec.ValidationError as error:
            raise self._damaged(RECEIPT, error) from None

    def _open(self, name: str) -> Any:
        """Arrow reads a file of its own without the GIL, and without a copy through Python."""
        path = f"{self.path}/{name}"
        return pa.OSFile(os.fsencode(path)) if self.on_disk else self.fs.open(path, "rb")

    def _damaged(self, name: str, error: Exception) -> TastemillError:
        return TastemillError(
            f"{self.url}/{name} is missing or damaged: {error}\n"
            "If `clean` ran meanwhile, rerun. Else `tastemill verify` says how to rebuild it."
        )


def locate(
    url: str | os.PathLike[str], base: str | os.PathLike[str] = "", storage_options: Mapping[str, Any] = {}
) -> StoragePath:
    """The place that a path or URL names. A relative path starts from `base`."""
    url = os.fspath(url)
    if "://" not in url:
        return StoragePath(
            LocalFileSystem(), make_path_posix(os.path.abspath(os.path.join(base, os.path.expanduser(url))))
        )
    if re.match(r"s3a?://.*:.*@", url):
        raise UsageError("An S3 URL cannot hold credentials. Give them in `storage_options`, or in AWS's settings.")
    try:
        # A cached listing would miss what another process has published since.
        fs, path = fsspec.url_to_fs(url, **{**storage_options, "use_listings_cache": False})
    except (ImportError, TypeError, ValueError) as error:
        hint = ' S3 needs `pip install "tastemill[s3]"`.' * (isinstance(error, ImportError) and url.startswith("s3"))
        raise UsageError(without_secrets(f"Cannot open {url}: {error}.{hint}")) from None
    return StoragePath(fs, path.rstrip("/"))
