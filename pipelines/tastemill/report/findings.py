"""What the scores of any study say: the finding, paired differences, and the curves of sweeps."""

from __future__ import annotations

from collections.abc import Iterator

from tastemill.figures import Figure, Lines, Ranking, to_columns
from tastemill.learn.scores import ALL, Evaluation, Score
from tastemill.runs.record import Record


def finding(record: Record, scored: list[Evaluation], baseline: Evaluation | None) -> str:
    """It is about `best`, where there is one: the highest of many scores would flatter."""
    lead = record.headline
    metric = spoken(lead.metric) + ("" if lead.subset == ALL else f" ({spoken(lead.subset)})")
    sentence = (
        f"The model {lead.model} reaches {lead.value:.3f} in {metric} (95% interval {lead.low:.3f} to {lead.high:.3f})"
    )
    own = next((model for model in scored if model.scores and model.scores[0].model == lead.model), None)
    if not own or not baseline or lead.subset not in own.draws.keys() & baseline.draws.keys():
        return f"{sentence}."
    trivial, (difference, low, high) = baseline.first(lead.subset), own.less(baseline, lead.subset)
    if trivial.model == lead.model:
        return f"{sentence}, and is itself the baseline."
    verdict = (
        f"{abs(difference):.3f} {'above' if low > 0 else 'below'}" if low * high > 0 else "not clearly different from"
    )
    return f"{sentence}, which is {verdict} the {trivial.value:.3f} of the baseline {trivial.model}."


def scores_figures(record: Record, scored: list[Evaluation], baseline: Evaluation | None) -> Iterator[Figure]:
    lead, scores = record.headline, with_baseline(record, baseline)
    metric = spoken(lead.metric)
    shown = [score for score in scores if score.metric == lead.metric and score.subset not in record.spec.parts]
    trivial = next((s.value for s in shown if baseline and s == baseline.first()), None)
    yield Figure(
        "scores",
        f"The {metric} of each model",
        "Means over the folds, with 95% intervals. The grey line is the baseline on all examples.",
        to_columns(["model", "subset", metric, "low", "high"], ((s.model, spoken(s.subset), *_span(s)) for s in shown)),
        Ranking("model", metric, "subset" if len({score.subset for score in shown}) > 1 else None, trivial),
    )
    models = {model.scores[0].model: model for model in [*scored, *filter(None, [baseline])] if model.scores}
    gaps = [
        (name, spoken(subset), *models[lead.model].less(other, subset))
        for subset in (models[lead.model].draws if lead.model in models else [])
        for name, other in models.items()
        if name != lead.model and subset in other.draws
    ]
    label = f"{metric} of {lead.model}, less the other's"
    yield Figure(
        "differences",
        f"Paired differences from {lead.model}",
        "Both models are scored on the same resamples, so an interval that misses 0 is a real difference even where "
        "the models' own intervals overlap.",
        to_columns(["model", "subset", label, "low", "high"], gaps),
        Ranking("model", label, "subset" if len({gap[1] for gap in gaps}) > 1 else None, 0),
    )
    by_part = [
        (s.subset, s.model, *_span(s)) for s in scores if s.metric == lead.metric and s.subset in record.spec.parts
    ]
    yield Figure(
        "months",
        "Month by month",
        "The whole study, repeated on each month alone.",
        to_columns(["month", "model", metric, "low", "high"], by_part),
        Lines("month", metric, "model"),
    )
    for curve in record.curves:
        points = [
            (value, spoken(score.subset), *_span(score))
            for value, some in curve.points
            for score in some
            if score.metric == lead.metric
        ]
        yield Figure(
            f"sweep_{curve.model}",
            f"The sweep of {curve.model}",
            "Held-out scores, to look at. The model's own score does not come from this curve's peak: inside their "
            f"training examples, the folds chose {', '.join(map(str, curve.chosen))}.",
            to_columns([curve.axis, "subset", metric, "low", "high"], points),
            Lines(curve.axis, metric, "subset", log_x=points[-1][0] > 50 * points[0][0]),
        )


def with_baseline(record: Record, baseline: Evaluation | None) -> list[Score]:
    models = {score.model for score in record.scores}
    return [*(score for score in (baseline.scores if baseline else []) if score.model not in models), *record.scores]


def spoken(name: str) -> str:
    return "AUC" if name == "auc" else name.replace("_", " ")


def _span(score: Score) -> tuple[float, float, float]:
    return score.value, score.low, score.high
