"""Finding the files that an input names, and knowing each by its contents."""

from __future__ import annotations

import glob
import os
import re
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import xxhash

from tastemill.errors import InputError, UsageError
from tastemill.lake import publish
from tastemill.lake.folder import Folder, locate
from tastemill.steps.step import fingerprint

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
    place: Folder = field(compare=False)
    stamp: dict[str, str] = field(compare=False)
    head: bytes = field(compare=False)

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


def find_files(patterns: Iterable[str], base: Path, lake: Folder) -> list[Folder]:
    """The files that paths, folders, globs and URLs name. Relative ones start from `base`."""
    found: dict[str, Folder] = {}
    for pattern in patterns:
        place = locate(pattern, base)
        files = list(_expand(place, pattern, base))
        if lake.holds(place) and files:
            raise UsageError(f"{place.url} is inside the lake, {lake.url}. Give the lake a folder of its own.")
        files = [file for file in files if not file.url.startswith(f"{lake.url}/")]
        if not files or not pattern:
            raise InputError(f"No file matches {place.url if pattern else 'an empty path'}. Check the path.")
        found |= {file.url: file for file in files}
    return [found[url] for url in sorted(found)]


def _expand(place: Folder, pattern: str, base: Path) -> Iterator[Folder]:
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
            matches = [Folder(fs, path) for path in fs.glob(place.path)]
        fixed = re.split(r"[^/]*[*?\[]", pattern)[0]  # the user's own folders may have any name
        root = locate(fixed, base).path
        for match in matches:
            if not is_companion(match.path.removeprefix(root).strip("/")):
                yield from _expand(match, glob.escape(match.path), base)
    elif place.on_disk and os.path.lexists(place.path):
        raise InputError(f"{place.url} is a pipe, a device or a broken link. An input must be a file that stays.")


def identify(places: list[Folder], lake: Folder, remember: bool) -> list[InputFile]:
    """Hash the files. With `remember`, the lake keeps the hashes of large ones for the next time."""
    with ThreadPoolExecutor(4) as pool:
        try:
            return list(pool.map(lambda place: _identify(place, lake, remember), places))
        finally:
            pool.shutdown(cancel_futures=True)


def _identify(place: Folder, lake: Folder, remember: bool) -> InputFile:
    stamp = _stamp(place)
    note = f"_hashes/{fingerprint([place.url, stamp])}"
    cacheable = int(stamp["size"]) > ALWAYS_HASHED_BYTES and len(stamp) > 1
    with _readable(place), place.fs.open(place.path, "rb") as stream:
        head = stream.read(HEAD_BYTES)
        if cacheable and lake.has(note):
            return InputFile(lake.read(note).decode(), place, stamp, head)
        settled = time.time() - float(stamp.get("mtime", 0)) > STAMP_SECONDS
        hasher, buffer = xxhash.xxh3_128(head), memoryview(bytearray(min(1 << 20, int(stamp["size"]) + 1)))
        while size := stream.readinto(buffer):
            hasher.update(buffer[:size])
    file = InputFile(hasher.hexdigest(), place, stamp, head)
    if cacheable and settled and remember:
        file.check_unchanged()
        publish.create(lake)
        publish.replace(lake, note, file.digest.encode())
    return file


def _stamp(place: Folder) -> dict[str, str]:
    with _readable(place):
        info: dict[str, Any] = place.fs.info(place.path)
    return {name: str(info[name]) for name in STAMP_FIELDS if name in info}


@contextmanager
def _readable(place: Folder) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, PermissionError) as error:
        if error.filename not in (None, place.path):
            raise
        raise InputError(f"Cannot read {place.url}: {error.strerror or error}. Every worker must be able to.") from None
