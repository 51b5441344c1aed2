"""Timing whole processes side by side."""

from __future__ import annotations

import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import msgspec

HERE = Path(__file__).parent
TASTEMILL = [sys.executable, "-m", "tastemill"]
# A process starts with its parent's peak of memory, so a small one must stand between.
WATCHER = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print("", time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)
"""


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_bytes: int  # of the largest process

    def __str__(self) -> str:
        return f"{self.seconds:.3g} s" + f", {self.peak_bytes / 1e9:.1f} GB" * bool(self.peak_bytes)


def timed(command: list[object], stdout: Path | None = None) -> Timing:
    with open(stdout or os.devnull, "wb") as output:
        watched = [sys.executable, "-S", "-c", WATCHER, *map(str, command)]
        result = subprocess.run(watched, stdout=output, stderr=subprocess.PIPE, text=True)
    if result.returncode:
        sys.exit(f"{command} failed:\n{result.stderr[-2000:]}")
    seconds, kilobytes = result.stderr.split()[-2:]
    return Timing(float(seconds), int(kilobytes) * 1024)


@dataclass(frozen=True)
class Row:
    work: str
    peer: str
    ours: Timing
    theirs: Timing
    floor: float
    goal: float
    note: str = ""

    @property
    def ratio(self) -> float:
        return self.theirs.seconds / self.ours.seconds


def race(runners: dict[Path, list[object]], rounds: int) -> list[Timing]:
    """Run the commands in turn, each into its emptied folder, where `printed` gets its output. The median of each."""
    timings = {folder: [] for folder in runners}
    for _ in range(rounds):
        for folder, command in runners.items():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            os.sync()  # or one command pays for flushing what the last one wrote
            timings[folder].append(timed(command, folder / "printed"))
    return list(map(_median, timings.values()))


def race_here(works: list[Callable[[], object]], rounds: int) -> list[Timing]:
    """The same inside this process, for work that is a small part of a command."""

    def clocked(work: Callable[[], object]) -> Timing:
        started = time.perf_counter()
        work()
        return Timing(time.perf_counter() - started, 0)

    return list(map(_median, zip(*([clocked(work) for work in works] for _ in range(rounds)), strict=True)))


def run_command(folder: Path, study: str, inputs: dict[str, object], lake: Path, **options: object) -> list[object]:
    """`tastemill run`, without the report that no peer writes."""
    job = {"study": study, "lake": lake, "report": False, "inputs": inputs, "options": options}
    (file := folder / f"{lake.name}.toml").write_bytes(msgspec.toml.encode(job, enc_hook=str))
    return [*TASTEMILL, "run", file, "--json"]


def peer(name: str, *arguments: object) -> list[object]:
    return [sys.executable, HERE / "peers" / f"{name}.py", *arguments]


def printed(folder: Path) -> Any:
    return json.loads((folder / "printed").read_text())


def headline(result: dict[str, Any]) -> dict[str, float]:
    """Each model's first score."""
    return {score["model"]: score["value"] for score in reversed(result["scores"])}


def agree(holds: object, *shown: object) -> None:
    if not holds:
        sys.exit(f"The outputs differ. {shown}")


def checksum(folder: Path, columns: str) -> list[tuple[int, int]]:
    files = f"read_parquet('{folder}/**/*.parquet', hive_partitioning = false) AS t"
    return duckdb.sql(f"SELECT count(*), sum(hash({columns})) FROM {files}").fetchall()


def sample(kind: str, folder: Path, rows: int, format: str, files: int = 1) -> Path:
    """Generated once, and kept for the next time."""
    if not (place := folder / f"{kind}-{rows}-{format}-{files}").exists():
        aside = place.with_name("unfinished")
        shutil.rmtree(aside, ignore_errors=True)
        timed([*TASTEMILL, "sample", kind, aside, "--rows", rows, "--format", format, "--files", files])
        aside.rename(place)
    return place


def parquet_bytes(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*.parquet"))


def _median(timings: Sequence[Timing]) -> Timing:
    middle = statistics.median_low(timing.seconds for timing in timings)
    return next(timing for timing in timings if timing.seconds == middle)
