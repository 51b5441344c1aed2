"""Finding the files that an input names, and knowing each by its contents."""

from __future__ import annotations

import fnmatch
import glob
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import xxhash

from tastemill.engine.keys import fingerprint
from tastemill.errors import InputError, UsageError, format_list, without_secrets
from tastemill.ingest.request import Input
from tastemill.lake import publish
from tastemill.lake.storage_path import StoragePath, locate

HEAD_BYTES = 512
ALWAYS_HASHED_BYTES = 8 << 20
# A file system may give two writes within this time the same time stamp.
STAMP_SECONDS = 2
STAMP_FIELDS = ("size", "mtime", "created", "ino", "ETag", "LastModified", "etag", "last_modified")
# What lies beside data in a download or an export.
COMPANION = re.compile(
    r"[._].*|(readme|licen[cs]e)(\..*)?|(hashes|.*sums?)\.txt|(md5|sha\d+)sums|thumbs\.db|desktop\.ini"
    r"|.*(\.(md|crc|md5|sha\d+|torrent)|-wal|-shm|-journal)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class InputFile:
    digest: str
    place: StoragePath = field(compare=False)
    stamp: dict[str, str] = field(compare=False)
    head: bytes = field(compare=False)

    def cache_key(self) -> dict[str, Any]:
        """Identify the file by its contents alone, so that a moved one is not ingested again."""
        return {"digest": self.digest}

    @property
    def size(self) -> int:
        return int(self.stamp["size"])

    def __str__(self) -> str:
        return self.place.url

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        with _readable(self.place), self.place.fs.open(self.place.path, "rb") as stream:
            yield stream

    def check_unchanged(self) -> None:
        """What was read must be what was hashed."""
        if _stamp(self.place) != self.stamp:
            raise InputError(
                f"{self} changed while it was read. Nothing from it was stored; rerun once it is complete."
            )


def is_companion(path: str) -> bool:
    """Whether a file, or a folder on the way to it, holds no data."""
    return any(COMPANION.fullmatch(name) for name in path.split("/") if name not in (".", ".."))


def find_files(request: Input, base: Path, lake: StoragePath) -> list[StoragePath]:
    """The files that paths, folders, globs and URLs name. Relative ones start from `base`."""
    found: dict[str, StoragePath] = {}
    for pattern in request.patterns:
        place = locate(pattern, base, request.storage_options)
        files = list(_expand(place, pattern, base))
        if lake.contains(place) and files:
            raise UsageError(f"{place.url} is inside the lake, {lake.url}. Give the lake a folder of its own.")
        files = [file for file in files if not file.url.startswith(f"{lake.url}/")]
        if not files or not pattern:
            place.exists()  # unlike `isfile`, this passes on why a store refused
            raise InputError(f"No file matches {place.url if pattern else 'an empty path'}. Check the path.")
        found |= {file.path: file for file in files if not _is_excluded(file, request.excluded)}
    if request.patterns and not found:
        raise InputError(f"`exclude` leaves no file of {without_secrets(format_list(request.patterns))}.")
    return [found[path] for path in sorted(found)]


def root_of(pattern: str, base: Path, storage_options: dict[str, Any]) -> StoragePath:
    """The part of a pattern that has no wildcard."""
    return locate(
        re.split(r"[^/]*[*?\[]", pattern)[0] if not pattern.startswith("http") else pattern, base, storage_options
    )


def _is_excluded(file: StoragePath, patterns: list[str]) -> bool:
    """A pattern may match the file's name, a folder on the way to it, or several of these in a row."""
    names = file.url.split("/")
    return any(
        fnmatch.filter(("/".join(names[start : start + length]) for start in range(len(names))), pattern.rstrip("/"))
        for pattern in patterns
        for length in [pattern.rstrip("/").count("/") + 1]
    )


def _expand(place: StoragePath, pattern: str, base: Path) -> Iterator[StoragePath]:
    fs = place.fs
    if fs.isfile(place.path):
        yield place
    elif fs.isdir(place.path):
        for child in place.children():
            if not COMPANION.fullmatch(child.name):
                yield from _expand(child, glob.escape(child.path), base)
    elif glob.has_magic(pattern):
        if place.on_disk and "://" not in pattern:  # `base` is no pattern, whatever brackets it has
            matches = [
                locate(path, base) for path in glob.glob(str(Path(pattern).expanduser()), root_dir=base, recursive=True)
            ]
        else:
            if re.search(r"[^/]\*\*|\*\*[^/]", place.path):
                raise UsageError(f"In {place.url}, ** must stand alone between slashes, as in **/*.zst.")
            matches = [StoragePath(fs, path) for path in fs.glob(place.path)]
        root = root_of(pattern, base, {}).path  # the user's own folders may have any name
        for match in matches:
            if not is_companion(match.path.removeprefix(root).strip("/")):
                yield from _expand(match, glob.escape(match.path), base)
    elif place.on_disk and os.path.lexists(place.path):
        raise InputError(f"{place.url} is a pipe, a device or a broken link. An input must be a file that stays.")


def identify(place: StoragePath, lake: StoragePath, remember: bool, only_known: bool = False) -> InputFile:
    """Hash a file. With `remember`, the lake keeps the hash of a large one for the next time.

    With `only_known`, a large one whose hash is not kept is an error.
    """
    stamp = _stamp(place)
    note = f"_hashes/{fingerprint([place.url, stamp])}"
    cacheable = int(stamp["size"]) > ALWAYS_HASHED_BYTES and len(stamp) > 1
    with _readable(place), place.fs.open(place.path, "rb") as stream:
        head = stream.read(HEAD_BYTES)
        if cacheable and lake.has(note) and re.fullmatch(rb"[0-9a-f]{32}", digest := lake.read(note)):
            return InputFile(digest.decode(), place, stamp, head)
        if only_known and int(stamp["size"]) > ALWAYS_HASHED_BYTES:
            raise InputError(f"{place.url} is new.")
        settled = time.time() - float(stamp.get("mtime", 0)) > STAMP_SECONDS
        hasher, buffer = xxhash.xxh3_128(head), memoryview(bytearray(min(1 << 20, int(stamp["size"]) + 1)))
        while size := stream.readinto(buffer):
            hasher.update(buffer[:size])
    file = InputFile(hasher.hexdigest(), place, stamp, head)
    if cacheable and settled and remember:
        file.check_unchanged()
        with suppress(OSError):  # it only saves time
            publish.create(lake)
            publish.replace(lake, note, file.digest.encode())
    return file


def _stamp(place: StoragePath) -> dict[str, str]:
    with _readable(place):
        info: dict[str, Any] = place.fs.info(place.path)
    return {name: str(info[name]) for name in STAMP_FIELDS if name in info}


@contextmanager
def _readable(place: StoragePath) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, PermissionError) as error:
        if error.filename not in (None, place.path):
            raise
        raise InputError(f"Cannot read {place.url}: {error.strerror or error}. Every worker must be able to.") from None
