"""Telling the files that are still being written."""

from __future__ import annotations

import time
from datetime import datetime
from typing import Any

from tastemill.lake.storage_path import StoragePath

WATCH_SECONDS = 1.0  # a file that changed more recently is watched for so long
# What browsers and torrent clients call a file until it is whole.
UNFINISHED = (".part", ".partial", ".crdownload", ".download", ".!qb", ".aria2")


def growing(files: list[StoragePath], min_age: float) -> list[StoragePath]:
    paths = {file.path for file in files}
    stamps = {file.path: _stamp(file) for file in files if file.on_disk or min_age}
    ages = {path: time.time() - changed for path, (_, changed) in stamps.items()}
    # An object appears whole, so only files on a disk are watched.
    watched = [file for file in files if file.on_disk and abs(ages[file.path]) < WATCH_SECONDS]
    if watched:
        time.sleep(WATCH_SECONDS - max(min(ages[file.path] for file in watched), 0))
    changed = {file.path for file in watched if _stamp(file) != stamps[file.path]}
    return [
        file
        for file in files
        if file.path in changed
        or (min_age and ages[file.path] < min_age)
        or file.name.lower().endswith(UNFINISHED)
        or any(
            file.path + suffix in paths or (file.on_disk and file.fs.exists(file.path + suffix))
            for suffix in (".aria2", ".part")
        )
    ]


def _stamp(file: StoragePath) -> tuple[int, float]:
    try:
        info: dict[str, Any] = file.fs.info(file.path)
    except FileNotFoundError:  # renamed, now that it is whole
        return -1, time.time()
    changed = info.get("mtime") or info.get("LastModified") or 0
    return info["size"], changed.timestamp() if isinstance(changed, datetime) else float(changed)
