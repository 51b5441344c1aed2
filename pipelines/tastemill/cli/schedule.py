"""Repeats a job at an interval, for `tastemill run --every`."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from contextlib import suppress

from tastemill.cli.output import print_json_failure
from tastemill.errors import UsageError, without_secrets

MIN_INTERVAL_SECONDS = 1


def repeat(run_round: Callable[[], None], interval_seconds: float, as_json: bool) -> None:
    """Call `run_round` again and again, until Ctrl-C or SIGTERM.

    A round starts one interval after the previous round started, or when that round ends if it took longer. A round
    that fails is reported, and the next one tries again.
    """
    is_first_round = True
    with suppress(KeyboardInterrupt):
        while True:
            next_start = time.monotonic() + max(interval_seconds, MIN_INTERVAL_SECONDS)
            try:
                run_round()
            except BrokenPipeError:
                raise  # nobody reads the output any more
            except Exception as error:
                # A job that is wrong from the start ends the command. Later, its file may be halfway through an edit.
                if is_first_round and isinstance(error, UsageError):
                    raise
                _report_failed_round(error, as_json)
            is_first_round = False
            sys.stdout.flush()
            time.sleep(max(next_start - time.monotonic(), 0))


def _report_failed_round(error: Exception, as_json: bool) -> None:
    message = without_secrets(str(error))
    print(f"{message}\nThe next round tries again.", file=sys.stderr, flush=True)
    if as_json:
        print_json_failure(message)
