"""Finding the input files that are still being written, so that a scheduled run can leave them for the next."""

from __future__ import annotations

import time
from datetime import datetime
from typing import Any, NamedTuple

from tastemill.lake.storage_path import StoragePath

WATCH_SECONDS = 1.0  # a file that changed more recently is watched until it is this old
# What browsers and torrent clients add to a file's name until it is complete.
UNFINISHED_SUFFIXES = (".part", ".partial", ".crdownload", ".download", ".!qb", ".aria2")
# Some of those programs give the file its final name at once, and keep a marker file beside it until it is complete.
MARKER_SUFFIXES = (".aria2", ".part")


class _Stamp(NamedTuple):
    size: int
    modified: float  # in seconds since 1970


def find_unfinished(files: list[StoragePath], min_age: float) -> list[StoragePath]:
    """Return the files that change while watched, are named like a download, or are younger than `min_age` seconds."""
    stamps = {file.path: _read_stamp(file) for file in files if file.on_disk or min_age}
    ages = {path: time.time() - stamp.modified for path, stamp in stamps.items()}

    # An object in a store appears whole, so only files on a disk are watched.
    watched = [file for file in files if file.on_disk and abs(ages[file.path]) < WATCH_SECONDS]
    if watched:
        youngest_age = max(min(ages[file.path] for file in watched), 0)
        time.sleep(WATCH_SECONDS - youngest_age)
    changed = {file.path for file in watched if _read_stamp(file) != stamps[file.path]}

    too_young = {path for path, age in ages.items() if min_age and age < min_age}
    listed_paths = {file.path for file in files}
    return [
        file for file in files if file.path in changed or file.path in too_young or _is_download(file, listed_paths)
    ]


def _is_download(file: StoragePath, listed_paths: set[str]) -> bool:
    """Return whether the file's name, or a file beside it, marks it as a download in progress."""
    if file.name.lower().endswith(UNFINISHED_SUFFIXES):
        return True
    markers = [file.path + suffix for suffix in MARKER_SUFFIXES]
    if listed_paths.intersection(markers):
        return True
    return file.on_disk and any(file.fs.exists(marker) for marker in markers)


def _read_stamp(file: StoragePath) -> _Stamp:
    try:
        info: dict[str, Any] = file.fs.info(file.path)
    except FileNotFoundError:  # it has just been completed and renamed
        return _Stamp(size=-1, modified=time.time())
    modified = info.get("mtime") or info.get("LastModified") or 0
    if isinstance(modified, datetime):
        return _Stamp(info["size"], modified.timestamp())
    return _Stamp(info["size"], float(modified))
