"""All that a report shows of a run."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from tastemill.figures import Figure
from tastemill.lake.sources import SourceMetadata
from tastemill.learn.examples import Count
from tastemill.learn.scores import Curve, Evaluation, Score


class StepTiming(NamedTuple):
    """How many of a run's steps (cached calls) have this name, and their total seconds when first computed."""

    name: str
    times: int
    seconds: float


@dataclass(frozen=True, kw_only=True)
class ReportContents:
    """The facts of one run. Names of Reddit users are still in them, and are hidden when the page is written."""

    question: str  # the title
    run_id: str
    finished: datetime
    job: dict[str, Any]  # in the shape of a job file

    headline: Score  # the run's main score
    scores: list[Score]
    curves: list[Curve]
    parts: list[str]  # the subsets, such as months, on which the whole study was repeated
    # These three are empty in a report that is made from the run's record alone.
    evaluations: list[Evaluation]  # by model, with the resamples that paired differences need
    baseline: Evaluation | None
    study_figures: list[Figure]

    counts: list[Count]
    notes: list[str]
    generated: bool  # whether any of the data came from `tastemill sample`
    has_rejects: bool  # whether any input rows could not be read
    sources: list[tuple[str, SourceMetadata]]  # each ingested file, with the name of its input
    versions: dict[str, str]
    timings: list[StepTiming]

    @property
    def scores_with_baseline(self) -> list[Score]:
        """The baseline's scores and then the models'. A baseline that is also one of the models appears once."""
        models = {score.model for score in self.scores}
        baseline_scores = self.baseline.scores if self.baseline else []
        return [score for score in baseline_scores if score.model not in models] + self.scores

    @property
    def evaluations_by_model(self) -> dict[str, Evaluation]:
        """The evaluations of the models and the baseline, without any that has no score."""
        evaluations = [*self.evaluations, self.baseline] if self.baseline else self.evaluations
        return {evaluation.scores[0].model: evaluation for evaluation in evaluations if evaluation.scores}


def display_name(name: str) -> str:
    """Spell the name of a metric, count or subset for a reader."""
    return "AUC" if name == "auc" else name.replace("_", " ")
