"""What the scores of any study say: one sentence, and the figures that compare its models.

The *headline* is a run's main score: the first metric of its main model. A *subset* names the examples that a score is
about, such as all of them or one class. *Parts* are the subsets, such as months, on which the whole study was repeated.
A *sweep* scores a model at each value of one parameter.
"""

from __future__ import annotations

from tastemill.figures import Figure, Lines, Ranking, to_columns
from tastemill.learn.examples import ALL
from tastemill.learn.scores import Curve, Score
from tastemill.report.contents import ReportContents, display_name

LOG_AXIS_RATIO = 50  # a sweep whose last value is more than this many times its first gets a logarithmic axis


def finding(contents: ReportContents) -> str:
    """State the headline score, and how it compares with the baseline."""
    headline = contents.headline
    metric = display_name(headline.metric)
    if headline.subset != ALL:
        metric += f" ({display_name(headline.subset)})"
    interval = f"95% interval {headline.low:.3f} to {headline.high:.3f}"
    sentence = f"The model {headline.model} reaches {headline.value:.3f} in {metric} ({interval})"

    evaluation = contents.evaluations_by_model.get(headline.model)
    baseline = contents.baseline
    if not evaluation or not baseline or headline.subset not in baseline.deviations:
        return f"{sentence}."
    baseline_score = baseline.headline(headline.subset)
    if baseline_score.model == headline.model:
        return f"{sentence}, and is itself the baseline."

    difference, low, high = evaluation.difference_from(baseline, headline.subset)
    if low > 0:
        comparison = f"{abs(difference):.3f} above"
    elif high < 0:
        comparison = f"{abs(difference):.3f} below"
    else:
        comparison = "not clearly different from"
    return f"{sentence}, which is {comparison} the {baseline_score.value:.3f} of the baseline {baseline_score.model}."


def score_figures(contents: ReportContents) -> list[Figure]:
    """Return the figures that every study has. All show the headline metric. One with an empty table is not shown."""
    sweeps = [_sweep_figure(curve, contents.headline.metric) for curve in contents.curves]
    return [_scores_figure(contents), _differences_figure(contents), _months_figure(contents), *sweeps]


def _scores_figure(contents: ReportContents) -> Figure:
    metric = display_name(contents.headline.metric)
    scores = [score for score in _in_headline_metric(contents) if score.subset not in contents.parts]
    rows = [(score.model, display_name(score.subset), *_with_interval(score)) for score in scores]
    baseline_value = None
    if contents.baseline and contents.baseline.headline() in scores:
        baseline_value = contents.baseline.headline().value
    has_subsets = len({score.subset for score in scores}) > 1
    return Figure(
        "scores",
        f"The {metric} of each model",
        "Means over the folds, with 95% intervals. The grey line is the baseline on all examples.",
        to_columns(["model", "subset", metric, "low", "high"], rows),
        Ranking("model", metric, "subset" if has_subsets else None, baseline_value),
    )


def _differences_figure(contents: ReportContents) -> Figure:
    headline_model = contents.headline.model
    others = contents.evaluations_by_model
    evaluation = others.pop(headline_model, None)
    rows = []
    if evaluation:
        for subset in evaluation.deviations:
            for name, other in others.items():
                if subset in other.deviations:
                    rows.append((name, display_name(subset), *evaluation.difference_from(other, subset)))

    label = f"{display_name(contents.headline.metric)} of {headline_model}, less the other's"
    has_subsets = len({subset for _, subset, *_ in rows}) > 1
    return Figure(
        "differences",
        f"Paired differences from {headline_model}",
        "Both models are scored on the same resamples, so an interval that misses 0 is a real difference even where "
        "the models' own intervals overlap.",
        to_columns(["model", "subset", label, "low", "high"], rows),
        Ranking("model", label, "subset" if has_subsets else None, 0),
    )


def _months_figure(contents: ReportContents) -> Figure:
    metric = display_name(contents.headline.metric)
    scores = [score for score in _in_headline_metric(contents) if score.subset in contents.parts]
    rows = [(score.subset, score.model, *_with_interval(score)) for score in scores]
    return Figure(
        "months",
        "Month by month",
        "The whole study, repeated on each month alone.",
        to_columns(["month", "model", metric, "low", "high"], rows),
        Lines("month", metric, "model"),
    )


def _sweep_figure(curve: Curve, metric: str) -> Figure:
    rows = []
    for value, scores in curve.points:
        for score in scores:
            if score.metric == metric:
                rows.append((value, display_name(score.subset), *_with_interval(score)))
    first_value, _ = curve.points[0]
    last_value, _ = curve.points[-1]
    return Figure(
        f"sweep_{curve.model}",
        f"The sweep of {curve.model}",
        "Held-out scores, to look at. The model's own score does not come from this curve's peak: inside their "
        f"training examples, the folds chose {', '.join(map(str, curve.chosen))}.",
        to_columns([curve.axis, "subset", display_name(metric), "low", "high"], rows),
        Lines(curve.axis, display_name(metric), "subset", log_x=last_value > LOG_AXIS_RATIO * first_value),
    )


def _in_headline_metric(contents: ReportContents) -> list[Score]:
    return [score for score in contents.scores_with_baseline if score.metric == contents.headline.metric]


def _with_interval(score: Score) -> tuple[float, float, float]:
    return score.value, score.low, score.high
