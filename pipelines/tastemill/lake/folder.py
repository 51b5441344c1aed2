"""A folder on any fsspec file system, and the receipt that marks one as published."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Any, TypeVar

import fsspec
import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
from fsspec.implementations.local import LocalFileSystem, make_path_posix

from tastemill.errors import TastemillError, UsageError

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
class Folder:
    fs: fsspec.AbstractFileSystem
    path: str

    def __truediv__(self, name: str) -> Folder:
        return Folder(self.fs, f"{self.path}/{name}")

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def on_disk(self) -> bool:
        return isinstance(self.fs, LocalFileSystem)

    @property
    def url(self) -> str:
        return self.path if self.on_disk else str(self.fs.unstrip_protocol(self.path))

    def children(self) -> list[Folder]:
        try:
            return [Folder(self.fs, path.rstrip("/")) for path in sorted(self.fs.ls(self.path, detail=False))]
        except (FileNotFoundError, NotADirectoryError):
            return []

    def holds(self, other: Folder) -> bool:
        """Whether `other` is this folder or lies in it."""
        outer, inner = (os.path.realpath(f.path) if f.on_disk else f.url for f in (self, other))
        return f"{inner}/".startswith(f"{outer}/")

    def has(self, name: str) -> bool:
        return bool(self.fs.exists(f"{self.path}/{name}"))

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
            with self.fs.open(f"{self.path}/{name}", "rb") as file:
                return pq.ParquetFile(file, **options).read(columns, use_threads=False)
        except (pa.ArrowInvalid, FileNotFoundError) as error:
            raise self._damaged(name, error) from None

    def count_rows(self, name: str) -> int:
        with self.fs.open(f"{self.path}/{name}", "rb") as file:
            return int(pq.read_metadata(file).num_rows)

    def summary(self, shape: type[T]) -> T:
        return msgspec.convert(self.read_json(RECEIPT, Receipt).summary, shape)

    def _damaged(self, name: str, error: Exception) -> TastemillError:
        return TastemillError(
            f"{self.url}/{name} is missing or damaged: {error}\n"
            "Restore it, or move its folder out of the lake and rerun with the inputs that made it."
        )


def locate(url: str | os.PathLike[str], base: str | os.PathLike[str] = "") -> Folder:
    """The place that a path or URL names. A relative path starts from `base`."""
    url = os.fspath(url)
    if "://" not in url:
        return Folder(LocalFileSystem(), make_path_posix(os.path.abspath(os.path.join(base, os.path.expanduser(url)))))
    try:
        # A cached listing would miss what another process has published since.
        fs, path = fsspec.url_to_fs(url, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        raise UsageError(f"Cannot open {url}: {error}") from None
    return Folder(fs, path.rstrip("/"))
