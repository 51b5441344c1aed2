"""Running a job again and again."""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Callable
from contextlib import suppress

from tastemill.errors import UsageError, without_secrets


def repeat(one_round: Callable[[], None], seconds: float, as_json: bool) -> None:
    """Until Ctrl-C or SIGTERM. A round starts `seconds` after the last one did, or when that one ends."""
    first = True
    with suppress(KeyboardInterrupt):
        while True:
            due = time.monotonic() + seconds
            try:
                one_round()
            except Exception as error:
                if isinstance(error, BrokenPipeError) or (first and isinstance(error, UsageError)):
                    raise
                cause = without_secrets(str(error))
                print(f"{cause}\nThe next round tries again.", file=sys.stderr, flush=True)
                if as_json:
                    print(json.dumps({"status": "failed", "error": cause}))
            first = False
            sys.stdout.flush()
            time.sleep(max(due - time.monotonic(), 0))
