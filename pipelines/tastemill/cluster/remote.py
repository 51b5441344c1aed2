"""Reaching a Dask cluster that is not the local one, and checking that it runs the same code as the driver.

The driver is the process that runs the command. Workers import Tastemill from their own installation, so one with
other code would store other results under the same cache key.
"""

from __future__ import annotations

import hashlib
import logging
import pkgutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tastemill.cluster.options import ClusterOptions
from tastemill.errors import TastemillError, UsageError, format_list

if TYPE_CHECKING:
    from distributed import Client

CHECK_TIMEOUT_SECONDS = 20
CODE_FILE_PATTERNS = ("*.py", "*.toml", "*.html")
SAME_CODE_ADVICE = "Install the same version of Tastemill there, and restart them."


@contextmanager
def connect_to_scheduler(address: str) -> Iterator[Client]:
    """Yield a client of a running scheduler.

    Dask's settings give the certificates, and the time after which it gives up: 30 seconds by default.
    """
    from distributed import Client

    with _without_dask_logs():
        try:
            client = Client(address, set_as_default=False)
        except Exception as error:
            raise TastemillError(
                f"Cannot reach the scheduler at {address}: {error}\n"
                "Check the address, that the scheduler is running, and for tls:// the certificates in Dask's settings."
            ) from None
        with client:
            yield client


@contextmanager
def start_cluster_class(options: ClusterOptions) -> Iterator[Client]:
    """Start a cluster of the class that the options name, yield its client, and close both afterwards."""
    from distributed import Client

    try:
        cluster_class = pkgutil.resolve_name(options.cluster_class or "")
    except (ImportError, AttributeError, ValueError) as error:
        raise UsageError(f"Cannot load the cluster class {options.cluster_class!r}: {error}. Install it.") from None

    with _without_dask_logs(), ExitStack() as stack:
        try:
            cluster = stack.enter_context(cluster_class(**options.arguments))
            if options.workers:
                cluster.scale(options.workers)
            client = stack.enter_context(Client(cluster, set_as_default=False))
        except Exception as error:
            raise TastemillError(f"Cannot start {options.cluster_class}: {error}\nCheck its `arguments`.") from None
        yield client


def run_on_workers(client: Client, check: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
    """Run a check on every worker, and return the answers by address.

    A worker that has died or frozen must not hold up the command: a failed call is left out, and after a timeout
    there are no answers at all. That is safe, since each task checks again.
    """
    try:
        answers: dict[str, Any] = client.run(
            check, *arguments, on_error="ignore", callback_timeout=CHECK_TIMEOUT_SECONDS
        )
    except TimeoutError:
        return {}
    return answers


def require_same_code(client: Client) -> None:
    """Raise unless the scheduler and the workers have the driver's version of Tastemill."""

    # A nested function is pickled by value, so it also runs in a process that lacks Tastemill.
    def remote_digest() -> str | None:
        try:
            from tastemill.cluster.remote import code_digest
        except ImportError:
            return None
        return code_digest()

    worker_digests = run_on_workers(client, remote_digest)
    digests = {"the scheduler": client.run_on_scheduler(remote_digest)}
    for address, digest in worker_digests.items():
        digests[f"the worker {address}"] = digest

    missing = [process for process, digest in digests.items() if not digest]
    different = [process for process, digest in digests.items() if digest and digest != code_digest()]
    problems = []
    if missing:
        problems.append(f"Tastemill is missing or older on {format_list(missing)}.")
    if different:
        problems.append(f"Tastemill's code differs on {format_list(different)}.")
    if problems:
        raise TastemillError("\n".join([*problems, SAME_CODE_ADVICE]))


@cache
def code_digest() -> str:
    """Return a hash of this installation of Tastemill, whatever its line endings.

    The first answer is kept, so that a process that outlives an upgrade is not taken for upgraded.
    """
    package = Path(__file__).parents[1]
    files: list[Path] = []
    for pattern in CODE_FILE_PATTERNS:
        files += package.rglob(pattern)
    digest = hashlib.sha256()
    for file in sorted(files):
        digest.update(file.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()


@contextmanager
def _without_dask_logs() -> Iterator[None]:
    """Silence Dask, which logs tracebacks for a lost connection, of which the user gets a message anyway."""
    # The client's logger has a level of its own, so silencing its parent is not enough.
    loggers = [logging.getLogger("distributed"), logging.getLogger("distributed.client")]
    previous_levels = {logger: logger.level for logger in loggers}
    for logger in loggers:
        logger.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        for logger, level in previous_levels.items():
            logger.setLevel(level)
