"""Errors whose message is all that a user needs. They are final: a step that raises one is not retried."""

from __future__ import annotations

import difflib
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")
RETRY_SECONDS = (0.2, 1.0)
# s3fs passes on what these raise when it cannot connect or sign.
STORE_LIBRARIES = ("botocore", "aiobotocore", "aiohttp")


class TastemillError(Exception):
    """The work failed, and the message says why and what to do."""


class UsageError(TastemillError):
    """The command or the job is wrong."""


class InputError(TastemillError):
    """An input cannot be read, or cannot answer the study's question."""


class UnreadableError(Exception):
    """Raised by a reader, which leaves it to its caller to name the file. `finding` follows that name."""

    def __init__(self, finding: str, advice: str = "Check that it is the right file.") -> None:
        super().__init__(finding, advice)
        self.finding, self.advice = finding, advice


def check_platform() -> None:
    """Refuse to run on Windows, which cannot sync a folder or stop a process group."""
    if sys.platform.startswith("win"):
        raise TastemillError("Tastemill runs on Linux and macOS. On Windows, run `wsl --install` and use it in WSL.")


def _is_io_fault(error: Exception) -> bool:
    """Whether a disk, a store or the way to it failed, and so may work on another try."""
    return isinstance(error, OSError) or type(error).__module__.startswith(STORE_LIBRARIES)


@contextmanager
def translate_io_errors(prefix: str = "") -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not _is_io_fault(error) or isinstance(error, BrokenPipeError):
            raise
        raise TastemillError(
            f"{prefix}{without_secrets(str(error))}\nMend that and rerun: finished steps are kept."
        ) from None


def with_retries(work: Callable[[], T], prefix: str = "") -> T | TastemillError:
    """A disk or a store may fail for a moment. Bad input stays bad.

    An error that the user can act on is returned, not raised: on a worker, Dask would log its traceback.
    """
    try:
        for pause in RETRY_SECONDS:
            try:
                return work()
            except Exception as error:
                if not _is_io_fault(error):
                    raise
            time.sleep(pause)
        with translate_io_errors(prefix):
            return work()
    except TastemillError as error:
        return type(error)(str(error))  # without its cause, which may not survive pickling


def without_secrets(text: str) -> str:
    """URLs may hold a password, or a token in their query."""
    text = re.sub(r"(?<=://)[^\s/@]*:[^\s/]*@|(?:(?<=http://)|(?<=https://))[^\s/]*@", "", text)
    return re.sub(r"(https?://[^\s?]*)\?[^\s'\"]*", r"\1", text)


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence that names the valid name nearest to `name`, or else lists them."""
    by_lower_case = {candidate.lower(): candidate for candidate in valid}
    if nearest := difflib.get_close_matches(name.lower(), by_lower_case, n=1):
        return f"Did you mean {by_lower_case[nearest[0]]!r}?"
    return (
        f"There are: {format_list(sorted(by_lower_case.values()), limit=30)}." if by_lower_case else "There are none."
    )


def format_list(names: Iterable[str], limit: int = 8) -> str:
    names = list(names)
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more
