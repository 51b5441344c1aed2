"""Checking every file of a lake against its receipt."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from tastemill.cluster import Cluster
from tastemill.errors import TastemillError, format_list
from tastemill.lake.leases import live_attempts
from tastemill.lake.publish import require_lake
from tastemill.lake.schemas import RUN_TABLES
from tastemill.lake.sources import SourceMetadata
from tastemill.lake.storage_path import RECEIPT, Receipt, StoragePath
from tastemill.report import REPORTS
from tastemill.runs.record import RECORD, Record

STEPS = "_steps"
OWN_PATH = re.compile(
    r"((metrics|sweeps|_reports)/run=|([A-Za-z][\w-]*|_steps/ingest)/source=|_steps/\w+/)[a-z2-7]{16}"
)
FOLDERS_PER_TASK = 16
FOREIGN = "is not Tastemill's, and other programs would read it as part of the table"
MOVE_OUT = "Move it out of the lake."


@dataclass(frozen=True)
class Damage:
    folder: str  # in the lake
    problem: str
    remedy: str


@dataclass(frozen=True)
class VerifyResult:
    folders: int
    files: int
    bytes: int
    damage: list[Damage]
    notes: list[str] = field(default_factory=list)


def verify(lake: StoragePath, cluster: Cluster) -> VerifyResult:
    paths = own_folders(require_lake(lake))
    shares = [paths[start : start + FOLDERS_PER_TASK] for start in range(0, len(paths), FOLDERS_PER_TASK)]
    found = cluster.map(partial(verify_folders, lake), shares)
    damage = [one for share in found for one in share.damage]
    if damage and not lake.on_disk and live_attempts(lake):  # in an object store, a receipt comes after its files
        damage = [one for one in damage if (lake / one.folder).is_published()]
    files, size = sum(share.files for share in found), sum(share.bytes for share in found)
    return VerifyResult(len(paths), files, size, damage, list(_gone_sources(lake, paths)))


def own_folders(lake: StoragePath) -> list[str]:
    """The paths of all that is named as Tastemill names what it publishes."""
    parents = [folder for top in lake.children() for folder in (top.children() if top.name == STEPS else [top])]
    paths = (folder.path.removeprefix(f"{lake.path}/") for parent in parents for folder in parent.children())
    return list(filter(OWN_PATH.fullmatch, paths))


def files_in(folder: StoragePath) -> dict[str, int]:
    """With their sizes."""
    found = folder.fs.find(folder.path, detail=True)
    return {path.removeprefix(f"{folder.path}/"): info["size"] for path, info in found.items()}


def verify_folders(lake: StoragePath, paths: list[str]) -> VerifyResult:
    files = size = 0
    damage = []
    for path in paths:
        present = files_in(lake / path)
        files, size = files + len(present), size + sum(present.values())
        for problem in _problems(lake / path, present):
            damage.append(Damage(path, problem, MOVE_OUT if problem.endswith(FOREIGN) else _remedy(lake, path)))
    return VerifyResult(len(paths), files, size, damage)


def _problems(folder: StoragePath, present: dict[str, int]) -> Iterator[str]:
    try:
        receipt = folder.read_json(RECEIPT, Receipt)
        parts = (
            msgspec.convert(receipt.summary, SourceMetadata).parts
            if receipt.step == "ingest" and receipt.summary
            else []
        )
        if receipt.step == "write_metrics" and receipt.summary:
            msgspec.convert(receipt.summary, Record)
    except (TastemillError, msgspec.ValidationError):
        yield f"{RECEIPT} is damaged" if RECEIPT in present else "it has no receipt: it was never finished, or lost it"
        return
    rows = {part.name: part.rows for part in parts}
    for name, stored in receipt.files.items():
        if name not in present:
            yield f"{name} is missing"
        elif present[name] != stored.size:
            yield f"{name} has {present[name]:,} bytes, not {stored.size:,}"
        elif xxhash.xxh3_64_hexdigest(content := folder.read(name)) != stored.xxh3:
            yield f"{name} has changed: its checksum differs"
        elif name in rows and (found := pq.read_metadata(pa.BufferReader(content)).num_rows) != rows[name]:
            yield f"{name} has {found:,} rows, not {rows[name]:,}"
    for name in sorted(present.keys() - receipt.files.keys()):
        if name.endswith(".parquet"):
            yield f"{name} {FOREIGN}"


def _gone_sources(lake: StoragePath, paths: list[str]) -> Iterator[str]:
    """They are no damage, since `clean --source` leaves no trace either."""
    readers: dict[str, set[str]] = {}
    for run in (path for path in paths if path.startswith("metrics/")):
        with suppress(TastemillError):  # a damaged record is among the damage
            for used in RECORD.load(lake / run).spec.inputs.values():
                for key in used.sources:
                    readers.setdefault(f"{used.table}/source={key}", set()).add(run.removeprefix("metrics/run="))
    for source in sorted(readers.keys() - paths):
        if not lake.has(source):  # else it came after the folders were listed
            yield (
                f"{source} is gone, so the runs that read it cannot predict: "
                f"{format_list(sorted(readers[source]), 3)}. "
                "Unless it was removed on purpose, restore a backup or ingest its file again."
            )


def _remedy(lake: StoragePath, path: str) -> str:
    table, _, name = path.rpartition("/")
    if table.startswith((STEPS, REPORTS)) or name.startswith("run="):
        return "Run `tastemill clean --damaged`, and then the job: it is computed again."
    try:
        file = (lake / path).summary(SourceMetadata).file if table not in RUN_TABLES else "its file"
    except TastemillError:
        file = "its file"
    key = path.replace("source=", "") if table not in RUN_TABLES else name.removeprefix("source=")
    return f"Restore a backup. Or, if you still have {file}, run `tastemill clean --source {key}` and ingest it again."
