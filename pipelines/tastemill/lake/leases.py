"""Attempts: the commands that are writing to a lake, or that ended badly."""

from __future__ import annotations

import os
import re
import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from datetime import UTC, datetime
from typing import Literal

import msgspec
import xxhash

from tastemill.errors import TastemillError, translate_io_errors, without_secrets
from tastemill.lake import publish
from tastemill.lake.storage_path import StoragePath

ATTEMPTS = "_attempts"
BEAT_SECONDS = 5
LOST_SECONDS = 45
QUEUED_SECONDS = 86_400  # for which a detached job may wait for a free thread
CLEAN_SIGNATURE = "clean"  # the signature of `clean`, for which every other attempt waits

_beating: dict[str, threading.Lock] = {}  # in this process, by id


class Process(msgspec.Struct, frozen=True):
    machine: str  # a hash of its name
    id: int
    born: float


class Attempt(msgspec.Struct):
    id: str = msgspec.field(default_factory=lambda: secrets.token_hex(6))
    job: str = ""  # empty for any command but `run`
    study: str = ""
    signature: str = ""  # the same for attempts that would do the same work
    detached: bool = False
    yielding: bool = False  # to an earlier attempt with the same signature
    state: Literal["running", "finished", "failed"] = "running"
    started: datetime = msgspec.field(default_factory=lambda: datetime.now(UTC))
    beat: datetime = msgspec.field(default_factory=lambda: datetime.now(UTC))
    process: Process | None = None
    cause: str = ""
    run: str = ""  # that it came to
    notices: list[str] = []

    @property
    def status(self) -> str:
        """Its state, or `lost` if it has stopped without a word. On its own machine that is known at once."""
        if self.state != "running":
            return self.state
        silence = (datetime.now(UTC) - self.beat).total_seconds()
        if not self.process and silence < QUEUED_SECONDS:
            return "queued"
        return "lost" if silence > LOST_SECONDS or self._has_died() else "running"

    def save(self, lake: StoragePath) -> None:
        with _beating.get(self.id, nullcontext()):  # or a heartbeat could write an older state over a newer one
            self.beat = datetime.now(UTC)
            publish.replace(lake, f"{ATTEMPTS}/{self.id}.json", msgspec.json.encode(self), owner=self.id)

    def forget(self, lake: StoragePath) -> None:
        lake.fs.rm_file((lake / ATTEMPTS / f"{self.id}.json").path)

    def _has_died(self) -> bool:
        own = _process(os.getpid())
        if not self.process or not own or self.process.machine != own.machine:
            return False
        return self.id not in _beating if self.process == own else _process(self.process.id) != self.process


def list_attempts(lake: StoragePath) -> list[Attempt]:
    found = []
    for file in (file for file in (lake / ATTEMPTS).children() if re.fullmatch(r"[0-9a-f]{12}\.json", file.name)):
        with suppress(TastemillError):  # it has just ended
            found.append((lake / ATTEMPTS).read_json(file.name, Attempt))
    return found


def live_attempts(lake: StoragePath, besides: Attempt | None = None) -> list[Attempt]:
    return [
        other for other in list_attempts(lake) if other.status == "running" and (not besides or other.id != besides.id)
    ]


@contextmanager
def hold_lease(attempt: Attempt, lake: StoragePath) -> Iterator[None]:
    """Keep its file fresh. The file stays only where it has something to tell."""
    ended = threading.Event()

    def beat() -> None:
        while not ended.wait(BEAT_SECONDS):
            with suppress(TastemillError), translate_io_errors():
                attempt.save(lake)

    heart = threading.Thread(target=beat, daemon=True)
    attempt.process, attempt.state = _process(os.getpid()), "running"
    _beating[attempt.id] = threading.Lock()
    heart.start()
    outcome: tuple[Literal["finished", "failed"], str] = "finished", ""
    try:
        attempt.save(lake)
        yield
    except BaseException as error:
        outcome = "failed", without_secrets(str(error) if isinstance(error, Exception) else "It was stopped.")
        raise
    finally:
        ended.set()
        heart.join()
        attempt.state, attempt.cause = outcome
        with suppress(TastemillError), translate_io_errors():  # it then counts as lost
            (attempt.save if attempt.detached or (attempt.job and attempt.cause) else attempt.forget)(lake)
        _beating.pop(attempt.id, None)


def record_early_failure(attempt: Attempt, lake: StoragePath, error: Exception) -> None:
    """For a run that came to no step. A job that fails so in every round keeps one file."""
    attempt.id = xxhash.xxh3_64_hexdigest(attempt.signature.encode())[:12]
    attempt.state, attempt.cause = "failed", without_secrets(str(error))
    with suppress(TastemillError), translate_io_errors():
        publish.require_lake(lake)
        attempt.save(lake)


def _process(id: int) -> Process | None:
    import psutil

    # Containers may share a host name, and not their process ids.
    namespace = os.readlink("/proc/self/ns/pid") if os.path.islink("/proc/self/ns/pid") else ""
    with suppress(psutil.Error):
        if (process := psutil.Process(id)).status() != psutil.STATUS_ZOMBIE:
            machine = xxhash.xxh3_64_hexdigest((socket.gethostname() + namespace).encode())
            return Process(machine, id, round(process.create_time() - psutil.boot_time()))
    return None
