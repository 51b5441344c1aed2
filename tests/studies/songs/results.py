"""Writing a test's table of songs, and reading numbers from a finished run."""


def write_csv(frame, path, **options):
    """Write a DataFrame without its index, and return the path."""
    frame.to_csv(path, index=False, **options)
    return path


def scores_by_model(run, metric, subset="all"):
    """Return each model's score in one metric."""
    return {score.model: score.value for score in run.record.scores if (score.metric, score.subset) == (metric, subset)}


def data_count(run, metric, subset="all"):
    """Return one of the counts that describe a run's data."""
    return next(count.value for count in run.record.counts if (count.metric, count.subset) == (metric, subset))
