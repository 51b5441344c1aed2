"""Run the five studies on fixed inputs, and summarise the keys and results of their steps.

`pinned_steps.json` holds that summary, and `test_step_keys.py` compares with it. After a deliberate change, write it
again with `make pins`. That refuses to pin a new result under an old key, since lakes would go on serving the old one.
"""

import hashlib
import json
import math
import platform
import shutil
import sys
import tarfile
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from threadpoolctl import threadpool_info

import tastemill

PINNED_FILE = Path(__file__).with_name("pinned_steps.json")
INPUTS_ARCHIVE = Path(__file__).with_name("0.2.0.tar.xz")
STUDIES = ["fans", "skips", "valence", "hits", "cities"]
# Their results hold times, or a library's own format. A fitted model is covered by its predictions.
KEYS_ONLY = {"write_metrics", "write_report", "refit", "refit_chosen"}
# These follow from fitted models, as do figures. Another processor rounds otherwise, and that can flip a prediction.
MODEL_STEPS = {"fit", "fit_point", "chosen_values", "score", "predict_blocks"}
TOLERANCE = 1e-4
TOLERANCE_ACROSS_PROCESSORS = 0.05  # for those steps


class Checksum:
    """Sums up results: an exact hash of all text and whole numbers, and a weighted mean of the floats."""

    def __init__(self, folder):
        self.folder = str(folder)
        self.exact = hashlib.sha256()
        self.floats = []

    def add_step(self, step_folder):
        self.add_json(json.loads((step_folder / "_receipt.json").read_text())["summary"])
        for file in sorted(step_folder.rglob("*.parquet")):
            table = pq.read_table(file, partitioning=None)
            for name in table.column_names:
                self.add_json(name)
                self.add_column(table[name].combine_chunks())

    def add_json(self, value):
        if isinstance(value, float):
            self.floats.append(np.array([value]))
        elif isinstance(value, dict):
            self.add_json(sorted(value.items()))
        elif isinstance(value, list | tuple):
            for item in value:
                self.add_json(item)
        else:
            self.exact.update(repr(value).replace(self.folder, "").encode())

    def add_column(self, column):
        if pa.types.is_list(column.type) or pa.types.is_fixed_size_list(column.type):
            self.add_column(column.flatten())
        elif pa.types.is_floating(column.type):
            self.floats.append(column.to_numpy(zero_copy_only=False))
        else:
            self.add_json(column.to_pylist())

    def float_mean(self):
        """Weigh each float by its position, so that a change of order shows too, and damp the large ones."""
        values = np.abs(np.arcsinh(np.nan_to_num(np.concatenate([[], *self.floats]))))
        weights = 1 + np.arange(len(values)) % 7
        return float(f"{values @ weights / max(weights.sum(), 1):.6g}")


def processor():
    """Name what decides how floats are rounded here: the machine, and the kernels that NumPy's BLAS has chosen."""
    kernels = {pool.get("architecture") for pool in threadpool_info() if "numpy" in pool["filepath"]}
    return " ".join([platform.machine(), *sorted(filter(None, kernels))])


def summarise_study(study, folder, client=None):
    """Run a study in an empty lake and predict with each model. Return the summary of each name of step."""
    with tarfile.open(INPUTS_ARCHIVE) as archive:
        archive.extractall(folder, filter="data")
    lake = folder / "jobs/lake"
    shutil.rmtree(lake)
    run = tastemill.run(folder / f"jobs/{study}.toml", set={"report": True}, client=client, quiet=True)
    for model in run.record.spec.params:
        run.predict(folder / "jobs/new" / study, model=model, client=client, quiet=True)

    folders_by_step = defaultdict(list)
    for receipt in sorted(lake.rglob("_receipt.json")):
        folders_by_step[json.loads(receipt.read_text())["step"]].append(receipt.parent)
    return {name: summarise_steps(name, folders, folder) for name, folders in sorted(folders_by_step.items())}


def summarise_steps(name, step_folders, folder):
    paths = " ".join(str(step_folder.relative_to(folder)) for step_folder in step_folders)
    summary = {"steps": len(step_folders), "keys": hashlib.sha256(paths.encode()).hexdigest()[:12]}
    if name in KEYS_ONLY:
        return summary
    checksum = Checksum(folder)
    for step_folder in step_folders:
        checksum.add_step(step_folder)
    is_figure = '"caption"' in (step_folders[0] / "_receipt.json").read_text()
    if is_figure or name in MODEL_STEPS:
        summary["processor"] = processor()
    return {**summary, "exact": checksum.exact.hexdigest()[:12], "floats": checksum.float_mean()}


def changed_under_the_same_keys(pinned, found):
    """Name the steps that have their pinned keys, but other results."""
    names = sorted(pinned.keys() & found.keys() - KEYS_ONLY)
    with_same_keys = [name for name in names if pinned[name]["keys"] == found[name]["keys"]]
    return [name for name in with_same_keys if not same_results(pinned[name], found[name])]


def same_results(pinned, found):
    if pinned.get("processor") != found.get("processor"):
        return math.isclose(pinned["floats"], found["floats"], rel_tol=TOLERANCE_ACROSS_PROCESSORS)
    return pinned["exact"] == found["exact"] and math.isclose(pinned["floats"], found["floats"], rel_tol=TOLERANCE)


def main():
    pinned = json.loads(PINNED_FILE.read_text())
    for study in STUDIES:
        with tempfile.TemporaryDirectory() as folder:
            found = summarise_study(study, Path(folder).resolve())
        changed = changed_under_the_same_keys(pinned.get(study, {}), found)
        if changed:
            sys.exit(f"In {study}, {', '.join(changed)} changed under the same keys. Raise the first one's version.")
        pinned[study] = found
    PINNED_FILE.write_text(json.dumps(pinned, indent=1) + "\n")


if __name__ == "__main__":
    main()
