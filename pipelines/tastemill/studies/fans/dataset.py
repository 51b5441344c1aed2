"""Planning the fan study's steps, from ingested comments to the examples and their cross-validation.

*Activity* is the number of comments by each author in each subreddit. It is counted once for each *scan*, a run of
rows from one source and month, and then added up into an *index* for each month. All later steps look it up there.
A *source* is one ingested file. A *step* is a planned function call, whose result is cached unless `stored_as` is None.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

import pyarrow as pa

from tastemill.engine.step import Step, step
from tastemill.engine.storage import FOLDER, TABLE, Storage
from tastemill.errors import UsageError
from tastemill.lake.scans import ScanTask, plan_scans
from tastemill.lake.sources import Source
from tastemill.learn.examples import DatasetMetadata, Examples
from tastemill.learn.experiment import Experiment
from tastemill.learn.model import BEST
from tastemill.learn.sparse_blocks import SPARSE_EXAMPLES
from tastemill.learn.splits import StratifiedKFold
from tastemill.learn.study import Inputs
from tastemill.studies.fans.activity_index import ACTIVITY_INDEX, ActivityIndex, index_activity
from tastemill.studies.fans.counting import count_activity
from tastemill.studies.fans.features import activity_of, fan_matrix, unlabelled_matrix
from tastemill.studies.fans.membership import PEOPLE, People, find_fans, sample_non_fans
from tastemill.studies.fans.metrics import SCORING
from tastemill.studies.fans.options import NEEDS_WHOLE_DUMPS, FanOptions, FanRules

MAX_SCAN_ROWS = 8_000_000
MAX_INDEX_ROWS = 64_000_000  # a month with more comments gets several indexes
COUNTING_BYTES_PER_ROW = 100
INDEXING_BYTES_PER_ROW = 20
MAX_INLINE_LOOKUPS = 24  # with more indexes than this, each look-up is a stored step
# A dump spills a few comments into the next month. `per_month` skips a month below this fraction of the largest.
MIN_MONTH_FRACTION = 0.01


def plan_experiment(inputs: Inputs, options: FanOptions) -> Experiment:
    """Plan the study on all the data and, with `per_month`, on each month alone."""
    sources = inputs.get("comments") or inputs["activity"]
    scans = plan_unfiltered_scans(sources)
    experiment = _experiment_on(scans, options)
    if not options.per_month:
        return experiment
    if "activity" in inputs:
        raise UsageError("`per_month` needs the input 'comments': a table of activity has no dates.")

    by_month = {}
    for month in _main_months(scans):
        scans_of_month = [scan for scan in scans if scan.month == month]
        by_month[month] = _experiment_on(scans_of_month, options)
    return replace(experiment, parts=by_month)  # the whole study is run again on each part


def plan_unfiltered_scans(sources: list[Source]) -> list[ScanTask]:
    """Divide the sources into scans. Raise UsageError if one was filtered by subreddit when it was ingested."""
    if any("subreddits" in source.metadata.options for source in sources):
        raise UsageError(NEEDS_WHOLE_DUMPS)
    return plan_scans(sources, MAX_SCAN_ROWS)


def plan_indexes(scans: list[ScanTask]) -> list[Step[ActivityIndex]]:
    """Plan an index of the activity for each month, or several for a very large month."""
    return [_plan_index(batch) for batch in _batch_by_month(scans)]


def plan_unlabelled_examples(
    people: Step[People], indexes: list[Step[ActivityIndex]], metadata: DatasetMetadata | Step[DatasetMetadata]
) -> Step[Examples]:
    """Plan the examples of people who have no group, with the features that `metadata` names."""
    activity = _plan_activity_of(people, indexes)
    return step("unlabelled_matrix", unlabelled_matrix, activity, people, metadata, stored_as=SPARSE_EXAMPLES)


def _experiment_on(scans: list[ScanTask], options: FanOptions) -> Experiment:
    rules = options.rules()
    indexes = plan_indexes(scans)
    fans = _plan_fans(indexes, rules)
    activity = _plan_activity_of(fans, indexes)
    arguments = (activity, fans, rules.tracked, options.excluded_subreddits(), options.subreddits)
    examples = step("fan_matrix", fan_matrix, *arguments, stored_as=SPARSE_EXAMPLES)
    splitter = StratifiedKFold(options.folds, balanced=True)
    experiment = Experiment(examples, splitter, SCORING, options.seed, options.repeats)

    # The model `best` also learns its subreddit embeddings from people who are not fans.
    non_fans = step("sample_non_fans", sample_non_fans, indexes, fans, rules.exclude_authors, stored_as=PEOPLE)
    non_fan_examples = plan_unlabelled_examples(non_fans, indexes, experiment.metadata)
    return replace(experiment, model_inputs={BEST: {"non_fans": non_fan_examples}})


def _main_months(scans: list[ScanTask]) -> list[str]:
    """List the months in order, without those that hold only a few stray comments."""
    rows_by_month: Counter[str] = Counter()
    for scan in scans:
        rows_by_month[scan.month] += scan.rows
    min_rows = MIN_MONTH_FRACTION * max(rows_by_month.values(), default=0)
    return sorted(month for month, rows in rows_by_month.items() if rows >= min_rows)


def _batch_by_month(scans: list[ScanTask]) -> list[list[ScanTask]]:
    """Group the scans into batches, each of one month and small enough for one index."""
    batches: list[list[ScanTask]] = []
    for scan in sorted(scans, key=lambda scan: scan.month):
        if batches and _fits_in_batch(scan, batches[-1]):
            batches[-1].append(scan)
        else:
            batches.append([scan])
    return batches


def _fits_in_batch(scan: ScanTask, batch: list[ScanTask]) -> bool:
    return scan.month == batch[0].month and _total_rows(batch) + scan.rows <= MAX_INDEX_ROWS


def _total_rows(scans: list[ScanTask]) -> int:
    return sum(scan.rows for scan in scans)


def _plan_index(scans: list[ScanTask]) -> Step[ActivityIndex]:
    month = scans[0].month
    counts = []
    for scan in scans:
        memory = COUNTING_BYTES_PER_ROW * scan.rows
        counts.append(step("count_activity", count_activity, scan, stored_as=FOLDER, label=month, memory=memory))
    memory = INDEXING_BYTES_PER_ROW * _total_rows(scans)
    return step("index_activity", index_activity, counts, stored_as=ACTIVITY_INDEX, label=month, memory=memory)


def _plan_fans(indexes: list[Step[ActivityIndex]], rules: FanRules) -> Step[People]:
    storage = _lookup_storage(indexes)
    tracked_activity = [
        step("tracked_activity", ActivityIndex.in_subreddits, index, rules.tracked, stored_as=storage)
        for index in indexes
    ]
    return step("find_fans", find_fans, tracked_activity, indexes, rules, stored_as=PEOPLE)


def _plan_activity_of(people: Step[People], indexes: list[Step[ActivityIndex]]) -> list[Step[pa.Table]]:
    storage = _lookup_storage(indexes)
    return [step("fan_activity", activity_of, people, index, stored_as=storage) for index in indexes]


def _lookup_storage(indexes: list[Step[ActivityIndex]]) -> Storage[pa.Table] | None:
    """Decide whether look-ups in these indexes are stored steps, or run inside the step that uses them.

    One look-up takes less time than the overhead of a stored step. Only many are worth spreading over the workers.
    """
    return TABLE if len(indexes) > MAX_INLINE_LOOKUPS else None
