"""The command line. It only parses arguments and prints results: the Python API does the work.

Results go to stdout, and progress and errors to stderr. This module is the entry point, which turns errors and
signals into a message and an exit status.
"""

from __future__ import annotations

import gc
import os
import signal
import sys
from typing import NoReturn

from tastemill.cli.commands import app
from tastemill.cli.output import print_json_failure
from tastemill.errors import TastemillError, UsageError, translate_io_errors, without_secrets

EXIT_OK = 0
EXIT_FAILURE = 1
EXIT_USAGE = 2  # a wrong command line or job file
EXIT_INTERRUPTED = 128 + signal.SIGINT


def main() -> NoReturn:
    """Run the command in `sys.argv`, and end the process."""
    _configure_process()
    status, error = _run_command()
    if error and "--json" in sys.argv:
        print_json_failure(error)
    if status == EXIT_INTERRUPTED:
        print("Stopped. Finished steps are kept: run the same command to go on.", file=sys.stderr)

    # All results are on disk by this point. An ordinary exit would wait for the thread of an interrupted fit.
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


def _configure_process() -> None:
    # These two shorten the start. Each fit uses one BLAS thread anyway, and imports make many objects but no garbage.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(100_000)

    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # SIGTERM acts like Ctrl-C


def _run_command() -> tuple[int, str | None]:
    """Run the command. Return its exit status and, if it failed with one, its error message."""
    try:
        with translate_io_errors():
            app(prog_name="tastemill")
    except SystemExit as stop:
        # Typer always ends this way, and has printed its own message about a wrong command line.
        status = int(stop.code or EXIT_OK)
        if status == EXIT_USAGE:
            return status, "The command line is wrong."
        return status, None
    except BrokenPipeError:
        os._exit(EXIT_FAILURE)  # the reader of stdout is gone, so nothing more can be printed or flushed
    except TastemillError as error:
        message = without_secrets(str(error))
        print(message, file=sys.stderr)
        status = EXIT_USAGE if isinstance(error, UsageError) else EXIT_FAILURE
        return status, message
    return EXIT_OK, None
