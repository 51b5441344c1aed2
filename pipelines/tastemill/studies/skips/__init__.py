"""Skips: which tracks in the second half of a listening session will be skipped?"""

from __future__ import annotations

from tastemill.engine.step import Step, step
from tastemill.engine.storage import FOLDER, TABLE, json_storage
from tastemill.errors import InputError
from tastemill.lake.scans import PartFile
from tastemill.lake.sources import Source
from tastemill.learn.examples import Examples
from tastemill.learn.experiment import Experiment, Preprocessing
from tastemill.learn.inference import Inference, Submission, TrainedOn
from tastemill.learn.metrics import log_loss
from tastemill.learn.scores import Scoring
from tastemill.learn.splits import Holdout, KFold, PredefinedHoldout, Splitter
from tastemill.learn.study import Inputs, Study
from tastemill.studies.skips.dataset import count_plays, first_occurrences, paired_blocks, session_blocks
from tastemill.studies.skips.decoding import first_prediction_accuracy, mean_average_accuracy
from tastemill.studies.skips.figures import figures
from tastemill.studies.skips.inference import rows, write_submission
from tastemill.studies.skips.models import SkipOptions, baseline, models, user_model
from tastemill.studies.skips.track_history import TRACK_HISTORY, learn_track_history
from tastemill.studies.skips.tracks import Tracks, index_tracks

FOLDS = 5
SMALL_SESSIONS = 50_000
MAX_HELD_OUT = 200_000
PARTS_PER_COUNT = 32
SCORING = Scoring(
    {
        "mean_average_accuracy": mean_average_accuracy,
        "first_prediction_accuracy": first_prediction_accuracy,
        "log_loss": log_loss,
    }
)
PREPROCESSING = Preprocessing("learn_track_history", learn_track_history, TRACK_HISTORY)


def experiment(inputs: Inputs, options: SkipOptions) -> Experiment:
    # The holdout comes first, so that a session that is in both is not trained on.
    held_out, training = (_whole_parts(inputs.get(name, []), name) for name in ("holdout", "sessions"))
    sizes = {**held_out, **training}
    parts, table = tuple(sizes), _tracks(inputs.get("tracks", []))
    plays = [
        step(
            "count_plays", count_plays, parts[start : start + PARTS_PER_COUNT], table, stored_as=json_storage(list[int])
        )
        for start in range(0, len(parts), PARTS_PER_COUNT)
    ]
    total = sum(sizes.values())
    examples: Step[Examples] = step(
        "session_blocks", session_blocks, parts, total, _repeats(sizes), table, plays, stored_as=None
    )
    folding: Splitter = PredefinedHoldout(len(held_out)) if held_out else KFold(FOLDS)
    if not held_out and total > SMALL_SESSIONS:
        folding = Holdout(max(10, -(-total // MAX_HELD_OUT)))
    return Experiment(
        examples, folding, SCORING, options.seed, options.repeats, size=total, preprocessing=PREPROCESSING
    )


def new_examples(sources: list[Source], trained: TrainedOn[SkipOptions]) -> list[Step[Examples]]:
    whole, first, second = (_parts(sources, half) for half in (None, "first", "second"))
    if not whole and not second:
        raise InputError("These files hold only first halves. Give the log_input files with them.")
    if whole and (first or second):
        raise InputError("These files hold both whole sessions and halves of them. Predict on one kind at a time.")
    parts = whole or {**first, **second}
    shared = _repeats(parts), _tracks(trained.sources("tracks"))
    if whole:
        return [step("session_blocks", session_blocks, tuple(parts), sum(whole.values()), *shared, stored_as=None)]
    return [
        step("paired_blocks", paired_blocks, tuple(parts), len(first), sum(first.values()), *shared, stored_as=None)
    ]


def _parts(sources: list[Source], half: str | None) -> dict[PartFile, int]:
    """The parts that hold this half of their sessions, or whole ones, and how many sessions each has."""
    return {
        PartFile(source.key, part.name, source.folder): part.sessions
        for source in sources
        for part in sorted(source.metadata.parts, key=lambda part: part.member)
        if part.half == half
    }


def _whole_parts(sources: list[Source], name: str) -> dict[PartFile, int]:
    if not (parts := _parts(sources, None)) and sources:
        raise InputError(
            f"The input {name!r} holds only halves of sessions, as the test set does, so it has no labels.\n"
            "Name files of the training set here, and give the test set to `tastemill predict`."
        )
    return parts


def _repeats(sizes: dict[PartFile, int]) -> Step[object]:
    return step("first_occurrences", first_occurrences, tuple(sizes), sum(sizes.values()), stored_as=TABLE)


def _tracks(sources: list[Source]) -> Step[Tracks]:
    parts = tuple(_parts(sources, None))
    return step(
        "track_table", Tracks, step("index_tracks", index_tracks, parts, stored_as=FOLDER), parts, stored_as=None
    )


STUDY = Study(
    question="Which tracks in the second half of a listening session will be skipped?",
    options=SkipOptions,
    inputs={"sessions": "sessions", "tracks": "tracks", "holdout": "sessions"},
    main_inputs=["sessions"],
    experiment=experiment,
    models=models,
    figures=figures,
    baseline=baseline,
    user_model=user_model,
    inference=Inference(
        ["sessions"],
        new_examples,
        rows,
        preprocessing=PREPROCESSING,
        submission=Submission(write_submission, suffix=".txt"),
    ),
)
