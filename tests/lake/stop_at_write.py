"""Runs the job on each line of stdin in a forked process that dies at its n-th write to the lake.

Forking spares each run the imports. Prints the exit status of each: 0 if it finished first.
"""

import itertools
import json
import os
import sys

import distributed  # noqa: F401
import skops.io  # noqa: F401

import tastemill.api
from tastemill.ingest import settling

settling.WATCH_SECONDS = 0

WRITES = {"os.mkdir", "os.rename", "os.remove", "os.rmdir", "shutil.rmtree"}


def run(job, stop_at):
    writes = itertools.count(1)

    def audit(event, arguments):
        writing = event in WRITES or (event == "open" and "w" in (arguments[1] or ""))
        # Making a folder that exists, or removing one that does not, changes nothing.
        idle = event in ("os.mkdir", "shutil.rmtree") and os.path.exists(arguments[0]) == (event == "os.mkdir")
        if writing and not idle and str(arguments[0]).startswith(job["lake"]) and next(writes) == stop_at:
            os._exit(9)

    sys.addaudithook(audit)
    tastemill.run(job, quiet=True)
    os._exit(0)


for line in sys.stdin:
    if not (child := os.fork()):
        try:
            run(*json.loads(line))
        finally:
            os._exit(1)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
