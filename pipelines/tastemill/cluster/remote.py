"""Reaching a cluster that is not Tastemill's own, and seeing that it has the same code."""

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

CHECK_SECONDS = 20
SAME_CODE_ADVICE = "Install the same version of Tastemill there, and restart them."


@contextmanager
def connected(address: str) -> Iterator[Client]:
    """Dask's settings give the certificates, and the time after which it gives up: 30 seconds by default."""
    from distributed import Client

    with _without_dask_logs():
        try:
            client = Client(address, set_as_default=False)
        except Exception as error:
            raise TastemillError(
                f"Cannot reach the scheduler at {address}: {error}\nCheck the address, that the scheduler is running, "
                "and for tls:// the certificates in Dask's settings."
            ) from None
        with client:
            yield client


@contextmanager
def started(options: ClusterOptions) -> Iterator[Client]:
    """A cluster of the job's class, which ends with the work."""
    from distributed import Client

    with ExitStack() as stack:
        try:
            make = pkgutil.resolve_name(options.cluster_class or "")
        except (ImportError, AttributeError, ValueError) as error:
            raise UsageError(f"Cannot load the cluster class {options.cluster_class!r}: {error}. Install it.") from None
        stack.enter_context(_without_dask_logs())
        try:
            cluster = stack.enter_context(make(**options.arguments))
            if options.workers:
                cluster.scale(options.workers)
            client = stack.enter_context(Client(cluster, set_as_default=False))
        except Exception as error:
            raise TastemillError(f"Cannot start {options.cluster_class}: {error}\nCheck its `arguments`.") from None
        yield client


def on_each_worker(client: Client, function: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
    """For checks, which a worker that has died or frozen must not hold up. Each step checks again."""
    try:
        answers: dict[str, Any] = client.run(function, *arguments, on_error="ignore", callback_timeout=CHECK_SECONDS)
    except TimeoutError:
        return {}
    return answers


def check_code(client: Client) -> None:
    def digest_there() -> str | None:  # nested, so that it travels whole to a process that lacks Tastemill
        try:
            from tastemill.cluster.remote import code_digest
        except ImportError:
            return None
        return code_digest()

    found = {f"the worker {address}": digest for address, digest in on_each_worker(client, digest_there).items()}
    found = {"the scheduler": client.run_on_scheduler(digest_there), **found}
    problems = [
        f"{problem} on {format_list(places)}."
        for problem, lacking in (("Tastemill is missing or older", True), ("Tastemill's code differs", False))
        if (places := [name for name, digest in found.items() if digest != code_digest() and (not digest) == lacking])
    ]
    if problems:
        raise TastemillError("\n".join([*problems, SAME_CODE_ADVICE]))


@cache
def code_digest() -> str:
    """Kept from the first call, so that a process that outlives an upgrade is not taken for upgraded."""
    package, digest = Path(__file__).parents[1], hashlib.sha256()
    for file in sorted(file for suffix in ("py", "toml", "html") for file in package.rglob(f"*.{suffix}")):
        digest.update(file.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()


@contextmanager
def _without_dask_logs() -> Iterator[None]:
    """Dask logs tracebacks for a lost connection, of which the user gets a message anyway."""
    # It gives the client's logger a level of its own.
    levels = {logger: logger.level for logger in map(logging.getLogger, ("distributed", "distributed.client"))}
    for logger in levels:
        logger.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
