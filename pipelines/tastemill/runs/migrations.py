"""Reading runs that were stored before release 0.3. Nothing here writes to the lake.

A *manifest* says where a run's fitted models are stored. A *step* is a function call whose result is cached in a folder
of the lake, with a JSON *receipt* that summarises it. A *refit* is the step that fits a model on all the data.

Release 0.2 wrote no manifest, but it listed the paths of a run's steps in a fixed order, from which one can be derived.
Release 0.1 wrote no such list, so its models cannot be found and are fitted again.
"""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import msgspec

from tastemill.lake import layout
from tastemill.lake.storage_path import StoragePath
from tastemill.learn.examples import BlocksSummary, DatasetMetadata
from tastemill.runs.manifest import Manifest, ManifestEntry, StepPath
from tastemill.runs.record import Record

# In release 0.2, the step whose receipt names the classes and features. The skip study stored no examples.
EXAMPLES_STEP = {
    "fans": "fan_matrix",
    "valence": "labelled_songs",
    "hits": "hits_and_catalogue",
    "cities": "gather_posts",
}
SKIPS_METADATA = DatasetMetadata(classes=["played", "skipped"], feature_names=[])


class _ScoreSummary(msgspec.Struct):
    inverse_temperature: float = msgspec.field(name="sharpness")


def manifest_of_release_0_2(lake: StoragePath, run: StoragePath, record: Record) -> Manifest | None:
    """Derive the manifest of the run in the folder `run`. Return None if the lake lacks what that takes."""
    study = record.spec.study
    if not run.has(layout.RUN_STEPS_FILE) or study not in (*EXAMPLES_STEP, "skips"):
        return None
    paths = _paths_by_step(run)
    model_names = list(record.spec.params)
    # The models' own scores come first. Those of single months and of a sweep's points follow.
    score_folders = [lake / path for path in paths["score"][: len(model_names)]]
    examples_folder = lake / paths[EXAMPLES_STEP[study]][0] if study in EXAMPLES_STEP else None
    if not all(folder.is_published() for folder in [*score_folders, examples_folder] if folder):
        return None

    models = {}
    for name, refits, score_folder in zip(model_names, _refits_by_model(paths, record), score_folders, strict=True):
        models[name] = ManifestEntry(refits, score_folder.summary(_ScoreSummary).inverse_temperature)
    metadata = examples_folder.summary(BlocksSummary).metadata if examples_folder else SKIPS_METADATA
    # The skip study's preprocessors: one for each fold, and last the one that was learned from all the data.
    track_histories = paths["learn_track_history"]
    return Manifest(
        classes=metadata.classes,
        feature_names=metadata.feature_names,
        features_version=1,
        preprocessor=track_histories[-1] if track_histories else None,
        models=models,
    )


def options_without_former_defaults(record: Record) -> dict[str, Any]:
    """Return a run's options, without any that only holds the default of an earlier release."""
    options = dict(record.spec.options)
    is_of_release_0_1 = not record.versions
    if is_of_release_0_1 and options.get("agglomeration") == {"n": 15}:
        del options["agglomeration"]
    return options


def _paths_by_step(run: StoragePath) -> dict[str, list[str]]:
    """Group the paths of a run's steps by the step's name, in their order. A sweep's refit counts as any other."""
    paths = defaultdict(list)
    for path in run.read_json(layout.RUN_STEPS_FILE, list[StepPath]):
        _, name, _ = path.split("/")
        paths["refit" if name == "refit_chosen" else name].append(path)
    return paths


def _refits_by_model(paths: dict[str, list[str]], record: Record) -> list[list[str]]:
    """Divide the refits among the models. Each has one, except that sharded models split the rest equally."""
    refits = iter(paths["refit"])
    model_names = list(record.spec.params)
    sharded = {count.subset for count in record.counts if count.metric == "refitted_on"}
    refits_of_sharded = len(paths["refit"]) - (len(model_names) - len(sharded))
    by_model = []
    for name in model_names:
        count = refits_of_sharded // len(sharded) if name in sharded else 1
        by_model.append([next(refits) for _ in range(count)])
    return by_model
