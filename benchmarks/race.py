"""Timing whole processes side by side."""

from __future__ import annotations

import os
import shutil
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
TASTEMILL = [sys.executable, "-m", "tastemill"]


@dataclass(frozen=True)
class Timing:
    seconds: float
    cpu_seconds: float
    peak_bytes: int  # of the largest process

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s ({self.cpu_seconds:.1f} CPU s, {self.peak_bytes / 1e9:.2f} GB)"


def timed(command: list[object], stdout: Path | None = None) -> Timing:
    started = time.perf_counter()
    with open(stdout or os.devnull, "wb") as output:
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=subprocess.PIPE)
        errors = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed:\n{errors.decode()[-2000:]}")
    return Timing(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)


def race(runners: dict[Path, list[object]], rounds: int) -> list[Timing]:
    """Run the commands in turn, each into its emptied folder. The median round of each, after one to warm up."""
    timings = {folder: [] for folder in runners}
    for _ in range(rounds + 1):
        for folder, command in runners.items():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            os.sync()  # or one command pays for flushing what the last one wrote
            timings[folder].append(timed(command))
    return [_median(found[1:]) for found in timings.values()]


def sample(kind: str, folder: Path, *flags: object) -> Path:
    if not folder.exists():
        timed([*TASTEMILL, "sample", kind, folder, *flags])
    return folder


def parquet_bytes(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*.parquet"))


def _median(timings: list[Timing]) -> Timing:
    middle = statistics.median_low(timing.seconds for timing in timings)
    return next(timing for timing in timings if timing.seconds == middle)
