"""Each kind of work beside its peer, on generated data. Needs the extra `benchmark`. Fails if a floor is missed."""

import argparse
import sys
from pathlib import Path

import cities
import comments
import fans
import skips
import workers

WORKS = [comments.zst, comments.script, comments.sliced, comments.bz2, comments.sqlite]
WORKS += [fans.study, fans.sweeps, fans.matrix, fans.month, skips.logs, skips.features, skips.chained, cities.posts]
WORKS += [workers.workers]
BY_NAME = {work.__name__: work for work in WORKS}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, help="for the inputs, which are kept, and the outputs: about 35 GB")
parser.add_argument("--only", choices=BY_NAME, nargs="+", default=list(BY_NAME))
parser.add_argument("--rounds", type=int, default=3)
arguments = parser.parse_args()
arguments.folder.mkdir(parents=True, exist_ok=True)

print("| work | peer | Tastemill | the peer | speed | floor | goal | |\n" + "|---" * 8 + "|")
missed = 0
for row in (row for name in arguments.only for row in BY_NAME[name](arguments.folder.absolute(), arguments.rounds)):
    missed += row.ratio < row.floor
    speed = f"{row.ratio:.2f}x" + ", a miss" * (row.ratio < row.floor)
    cells = row.work, row.peer, row.ours, row.theirs, speed, f"{row.floor}x", f"{row.goal}x", row.note
    print("|", " | ".join(map(str, cells)), "|", flush=True)
sys.exit(f"{missed} floors were missed." if missed else 0)
