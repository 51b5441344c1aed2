"""The command line: parses and prints."""

from __future__ import annotations

import gc
import json
import os
import signal
import sys
from typing import NoReturn

from tastemill.cli.commands import app
from tastemill.errors import TastemillError, UsageError, translate_io_errors, without_secrets


def main() -> NoReturn:
    # Both shorten the start: each fit uses one BLAS thread anyway, and importing makes many objects but no garbage.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(100_000)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with translate_io_errors():
            app(prog_name="tastemill")
    except SystemExit as end:
        status = int(end.code or 0)
        failure = "The command line is wrong." if status == 2 else None
    except BrokenPipeError:
        os._exit(1)
    except TastemillError as error:
        status, failure = 2 if isinstance(error, UsageError) else 1, without_secrets(str(error))
        print(failure, file=sys.stderr)
    if failure and "--json" in sys.argv:
        print(json.dumps({"status": "failed", "error": failure}))
    if status == 128 + signal.SIGINT:
        print("Stopped. Finished steps are kept: run the same command to go on.", file=sys.stderr)
    sys.stdout.flush()
    sys.stderr.flush()
    # All is published by now. An ordinary exit would wait for a fit that was interrupted.
    os._exit(status)
