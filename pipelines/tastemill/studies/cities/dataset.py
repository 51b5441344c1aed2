"""The steps from sources to blocks of prepared posts, in a shuffled order that only their contents decide."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from tastemill.engine.step import Step, step
from tastemill.engine.storage import FOLDER, TABLE, TABLE_FILE, LazySequence
from tastemill.engine.task import report_progress
from tastemill.errors import UsageError
from tastemill.ingest.filters import normalise_name
from tastemill.ingest.kinds.comments import COMMENTS
from tastemill.ingest.kinds.posts import POSTS
from tastemill.lake.publish import Draft
from tastemill.lake.scans import plan_scans
from tastemill.lake.storage_path import StoragePath
from tastemill.learn.examples import Block, DatasetMetadata, Examples
from tastemill.learn.frame_blocks import FRAME_EXAMPLES
from tastemill.learn.splits import GroupKFold, Holdout, Splitter
from tastemill.learn.study import Inputs
from tastemill.studies.cities.author_names import authors_in
from tastemill.studies.cities.features import FEATURES, as_block, prepared
from tastemill.studies.cities.options import CityOptions, Text
from tastemill.studies.cities.selection import Sampling, candidates, choose_posts, chosen_file

BLOCK_POSTS = 25_000
GROUPS = "threads or distinct posts"
STRETCH_ROWS = {"posts": 100_000, "comments": 1_000_000}
COMMENTS_PER_CLASS = 5000
USUAL_CLASSES = 4  # to guess the size of a sample by
MAX_FOLDED = 500_000  # beyond so many posts, one share of them is held out
MAX_HELD_OUT = 200_000


@dataclass(frozen=True)
class Corpus:
    examples: Step[Examples]
    folding: Splitter
    chosen: Step[StoragePath]
    trial: Step[pa.Table]  # a few posts of each class, as they came
    authors: list[Step[pa.Table]]  # of each stretch


def plan_corpus(inputs: Inputs, options: CityOptions) -> Corpus:
    ((name, sources),) = inputs.items()
    held = POSTS.names if name == "posts" else sources[0].metadata.options.get("columns", COMMENTS.names)
    if "body" not in held:
        raise UsageError("The city study reads what comments say. Add 'body' and 'link_id' to the input's `columns`.")
    subreddits = options.subreddits and sorted({normalise_name(subreddit, "r") for subreddit in options.subreddits})
    per_class = options.per_class or (COMMENTS_PER_CLASS if name == "comments" else None)
    excluded = sorted({normalise_name(author, "u") for author in options.exclude_authors})
    sampling = Sampling(subreddits, per_class, options.seed if per_class else 0, excluded)
    columns = [column for column in POSTS.names if column in held]
    cut = plan_scans(sources, STRETCH_ROWS[name])
    found = [
        step("candidates", candidates, stretch, columns, sampling, stored_as=FOLDER, label=stretch.month)
        for stretch in cut
    ]
    chosen = step("choose_posts", choose_posts, found, sampling, options.folds, stored_as=FOLDER)
    dealt = [
        step("prepare_posts", prepare_posts, some, chosen, n, options.text, stored_as=FOLDER)
        for n, some in enumerate(found)
    ]
    size = sum(source.metadata.rows for source in sources)
    if per_class:
        size = min(size, per_class * (len(subreddits) if subreddits else USUAL_CLASSES))
    shares = max(options.folds, size // MAX_HELD_OUT) if size > MAX_FOLDED else None
    examples = step("gather_posts", gather_posts, dealt, chosen, shares, stored_as=FRAME_EXAMPLES)
    folding: Splitter = Holdout(shares) if shares else GroupKFold(options.folds, GROUPS)
    authors = [
        step("authors_in", authors_in, stretch, subreddits, stored_as=TABLE, label=stretch.month) for stretch in cut
    ]
    return Corpus(examples, folding, chosen, step("trial_posts", trial_posts, found, chosen, stored_as=TABLE), authors)


def prepare_posts(draft: Draft, found: StoragePath, chosen: StoragePath, number: int, text: Text) -> list[int]:
    """A file for each block that these posts go to. Returns the blocks."""
    posts = _chosen_posts(found, chosen, number).sort_by("rank")
    if not len(posts):
        return []
    slices = (posts.slice(start, BLOCK_POSTS) for start in range(0, len(posts), BLOCK_POSTS))
    posts = pa.concat_tables(prepared(some, text) for some in slices)
    blocks, starts, sizes = np.unique(posts["rank"].to_numpy() // BLOCK_POSTS, return_index=True, return_counts=True)
    for block, start, size in zip(blocks, starts, sizes, strict=True):
        draft.write_table(f"{block}.parquet", posts.slice(start, size), use_dictionary=False, write_statistics=False)
    return list(map(int, blocks))


def gather_posts(dealt: Sequence[StoragePath], chosen: StoragePath, shares: int | None) -> Examples:
    holders: dict[int, list[StoragePath]] = {}
    for folder in dealt:
        for block in folder.summary(list[int]):
            holders.setdefault(block, []).append(folder)
    about = chosen.summary(DatasetMetadata)
    notes = [f"The corpus is large, so one share in {shares} is held out, in place of folds."] if shares else []
    blocks = LazySequence([partial(_gathered, holders[block], block) for block in sorted(holders)])
    return Examples(blocks, DatasetMetadata(about.classes, FEATURES, about.counts, about.notes + notes))


def trial_posts(found: Sequence[StoragePath], chosen: StoragePath) -> pa.Table:
    posts = (_chosen_posts(folder, chosen, number) for number, folder in enumerate(found))
    return pa.concat_tables(some.filter(some["trial"]) for some in posts).sort_by("rank")


def trial_examples(posts: pa.Table, chosen: StoragePath, text: Text) -> Examples:
    return Examples(
        [as_block(prepared(posts, text))], DatasetMetadata(chosen.summary(DatasetMetadata).classes, FEATURES, [], [])
    )


def _chosen_posts(found: StoragePath, chosen: StoragePath, number: int) -> pa.Table:
    facts = chosen.read_table(chosen_file(number))
    posts = found.read_table(TABLE_FILE, ["id", "body"]).take(facts["row"])
    return pa.table({name: table[name] for table in (posts, facts) for name in table.column_names})


def _gathered(folders: list[StoragePath], block: int) -> Block:
    report_progress()
    return as_block(pa.concat_tables(folder.read_table(f"{block}.parquet") for folder in folders).sort_by("rank"))
