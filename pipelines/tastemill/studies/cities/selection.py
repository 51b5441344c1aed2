"""Which posts are studied, and which of them must stay within one fold."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tastemill.engine.storage import TABLE_FILE
from tastemill.engine.task import report_progress
from tastemill.errors import InputError, format_list, suggest
from tastemill.features.bots import is_person
from tastemill.ingest.kinds.in_order import REJECT_REASON
from tastemill.lake.publish import Draft
from tastemill.lake.scans import ScanTask
from tastemill.lake.storage_path import StoragePath
from tastemill.learn.arrays import Bools, Ints
from tastemill.learn.examples import GROUP, Count, DatasetMetadata
from tastemill.learn.sampling import ranks_in_class, stable_hash

GONE = r"(?i)^\s*(\\?\[\s*(deleted|removed)[^\]]{0,80}\])?\s*$"
BOT_SIGNATURE = r"(?i)\bI(.m|[\s^]+am)[\s^]+a[\s^]+bot\b"
SPARE = 2  # so many times `per_class` are drawn, since some will be dropped as repeats
MIN_GROUPS = 3
MAX_CLASSES = 200
TRIAL_POSTS = 6000


class Sampling(msgspec.Struct, frozen=True):
    subreddits: list[str] | None
    per_class: int | None
    seed: int
    exclude_authors: list[str]


def candidates(draft: Draft, stretch: ScanTask, columns: list[str], sampling: Sampling) -> dict[str, Any]:
    """Store the usable posts that may enter the sample. Returns what was left out, and the spellings of the labels."""
    tables: list[pa.Table] = []
    dropped: Counter[str] = Counter()
    spellings: set[str] = set()
    for rows in stretch.read(columns):
        report_progress()
        rows = rows.filter(rows[REJECT_REASON].is_null()) if REJECT_REASON in columns else rows
        dropped["posts_without_label"] += rows["subreddit"].null_count
        rows, spelled = labelled(rows, sampling.subreddits)
        spellings.update(spelled.to_pylist())
        present = rows.filter(pc.invert(pc.match_substring_regex(rows["body"], GONE)))
        human = is_person(present["author"].fill_null(""), sampling.exclude_authors)
        posts = present.filter(pc.and_not(human, pc.match_substring_regex(present["body"], BOT_SIGNATURE)))
        dropped.update(deleted_or_empty=len(rows) - len(present), by_bots=len(present) - len(posts))
        tables.append(_keyed(posts, sampling.seed))
        if sampling.per_class:
            both = pa.concat_tables(tables)
            ranks = ranks_in_class(_codes(both["label"]), both["key"].to_numpy())
            tables = [both.filter(ranks < SPARE * sampling.per_class)]
    draft.write_table(TABLE_FILE, pa.concat_tables(tables), use_dictionary=["label"], write_statistics=False)
    return {"dropped": dropped, "spellings": sorted(spellings)}


def choose_posts(draft: Draft, found: Sequence[StoragePath], sampling: Sampling, folds: int) -> DatasetMetadata:
    """Store for each stretch which of its candidates are studied, with their class, group and place in the order."""
    indexes = [f.read_table(TABLE_FILE, ["label", "key", "text", "thread"], read_dictionary=["label"]) for f in found]
    index, ends = pa.concat_tables(indexes).unify_dictionaries(), np.cumsum(list(map(len, indexes)))
    del indexes
    labels = index["label"].combine_chunks()
    names, label = labels.dictionary.to_pylist(), labels.indices.to_numpy()
    key, text, thread = (index[name].to_numpy() for name in ("key", "text", "thread"))
    summaries = [folder.summary(dict[str, Any]) for folder in found]
    spellings = sorted({spelling for summary in summaries for spelling in summary["spellings"]}, reverse=True)
    _check_labels(names, sampling, spellings)

    rows = np.argsort(key, kind="stable")
    if sampling.per_class:
        rows = rows[ranks_in_class(label[rows]) < SPARE * sampling.per_class]
    home = _first_of_each(text[rows], np.where(thread[rows] > 0, thread[rows], text[rows]))
    # A text such as "Thanks" would tie most threads into one group, so it stays only in the first that has it.
    at_home = (thread[rows] == 0) | (thread[rows] == home)
    rows, group = rows[at_home], home[at_home]
    if sampling.per_class:
        kept = ranks_in_class(label[rows]) < sampling.per_class
        rows, group = rows[kept], group[kept]

    opens_group = _is_first(group + label[rows].astype(np.uint64))
    sizes, groups = (np.bincount(label[rows], weights, len(names)).astype(int) for weights in (None, opens_group))
    spelled = {spelling.lower(): spelling for spelling in spellings}
    enough = (sizes >= folds) & (groups >= MIN_GROUPS)
    classes = sorted(np.flatnonzero(enough).tolist(), key=names.__getitem__)
    small = sorted(f"{spelled[names[n]]} (posts: {sizes[n]:,}, apart: {groups[n]})" for n in np.flatnonzero(~enough))
    rule = f"A class needs {folds} posts, one for each fold, of which {MIN_GROUPS} are apart in thread and text."
    if len(classes) < 2:
        raise InputError(f"Fewer than two classes are large enough. {rule}\nToo small: {format_list(small) or 'none'}.")
    class_of = np.full(len(names), -1, np.int16)
    class_of[classes] = np.arange(len(classes))
    kept = enough[label[rows]]
    rows, group, opens_group = rows[kept], group[kept], opens_group[kept]
    y = class_of[label[rows]]

    trial = ranks_in_class(y) < TRIAL_POSTS / len(classes)
    trial[np.flatnonzero(opens_group)[ranks_in_class(y[opens_group]) < MIN_GROUPS]] = True
    order = np.argsort(rows)
    for number, ranks in enumerate(np.split(order, rows[order].searchsorted(ends[:-1]))):
        facts = {"row": rows[ranks] - (ends[number - 1] if number else 0), "rank": ranks, "y": y[ranks]}
        draft.write_table(chosen_file(number), pa.table({**facts, GROUP: group[ranks], "trial": trial[ranks]}))

    totals = {name: sum(summary["dropped"].get(name, 0) for summary in summaries) for name in summaries[0]["dropped"]}
    totals |= {"repeated_in_another_thread": int((~at_home).sum()), "in_small_classes": int((~kept).sum())}
    counts = [Count("posts", int(sizes[n]), spelled[names[n]]) for n in classes]
    counts += map(Count, totals, totals.values())
    notes = [f"Left out as too small: {format_list(small)}. {rule}"] if small else []
    return DatasetMetadata([spelled[names[n]] for n in classes], [], counts, notes)


def labelled(rows: pa.Table, subreddits: list[str] | None) -> tuple[pa.Table, pa.Array]:
    """The rows of those subreddits, each with its `label`, and the spellings of all subreddits in `rows`."""
    encoded = rows["subreddit"].combine_chunks().dictionary_encode()
    spelled = pc.replace_substring_regex(encoded.dictionary, "^/?r/", "")
    label = pc.utf8_lower(spelled).take(encoded.indices)
    wanted = pc.is_in(label, pa.array(subreddits)) if subreddits else label.is_valid()
    return rows.append_column("label", label).filter(wanted), spelled


def chosen_file(number: int) -> str:
    return f"stretch-{number:05}.parquet"


def _keyed(posts: pa.Table, seed: int) -> pa.Table:
    """With hashes of each post's text and thread, and a key whose order is a seeded shuffle."""
    words = pc.binary_join(pc.ascii_split_whitespace(pc.utf8_lower(pc.utf8_trim_whitespace(posts["body"]))), " ")
    text, thread = stable_hash(words, 0), np.zeros(len(posts), np.uint64)
    if "link_id" in posts.column_names and posts["link_id"].null_count < len(posts):
        links = pc.replace_substring_regex(posts["link_id"], "^t3_", "").fill_null("")
        thread = stable_hash(links, 0, purpose="thread") * np.asarray(pc.not_equal(links, ""))
    whole = pc.binary_join_element_wise(pa.array(text ^ thread).cast(pa.string()), posts["label"], " ")
    named = pc.coalesce(posts["id"], pa.array(text).cast(pa.string()))
    columns = {"id": named, "body": posts["body"], "label": posts["label"], "key": stable_hash(whole, seed)}
    return pa.table({**columns, "text": text, "thread": thread})


def _check_labels(names: list[str], sampling: Sampling, spellings: list[str]) -> None:
    if not spellings:
        raise InputError(
            "The posts have no labels. They need a column 'subreddit': if it has another name, use `rename`."
        )
    for name in sampling.subreddits or []:
        if name not in names:
            raise InputError(f"No usable post is from the subreddit {name!r}. {suggest(name, spellings)}")
    if len(names) > MAX_CLASSES:
        raise InputError(f"There are {len(names):,} classes, above the limit of {MAX_CLASSES}. Choose `subreddits`.")


def _codes(labels: pa.ChunkedArray) -> Ints:
    return np.asarray(labels.combine_chunks().dictionary_encode().indices)


def _first_of_each(keys: Any, values: Any) -> Any:
    """For each row, the value of the first row with its key."""
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return values[first][inverse]


def _is_first(keys: Any) -> Bools:
    first = np.zeros(len(keys), bool)
    first[np.unique(keys, return_index=True)[1]] = True
    return first
