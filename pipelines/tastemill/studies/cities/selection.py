"""Selecting the posts to study, and grouping those that must stay within one fold.

Selection has two stages, so that no task holds all the texts:

1. `find_candidates` runs for each scan task (a slice of the input). It drops deleted posts and those of bots, and
   stores the rest as *candidates*, with hashes of their text and thread.
2. `select_posts` runs once, on the hashes alone. It samples each class, drops the classes that are too small, and
   shuffles the posts. `read_selected` then gives the selected posts of one scan task.

A post's *label* is its subreddit in lower case. Its *group* is its thread or, if that is unknown, its text. Sampling
and shuffling go by hashes, so they do not depend on the order of the input or on how it is divided into files.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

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
from tastemill.learn.arrays import Bools, Hashes, Ints
from tastemill.learn.examples import GROUP, NO_LABEL, Count, DatasetMetadata
from tastemill.learn.sampling import ranks_in_class, stable_hash

DELETED_OR_EMPTY = r"(?i)^\s*(\\?\[\s*(deleted|removed)[^\]]{0,80}\])?\s*$"
BOT_SIGNATURE = r"(?i)\bI(.m|[\s^]+am)[\s^]+a[\s^]+bot\b"  # "I am a bot", also in Markdown's ^superscript
NO_THREAD = 0  # the thread hash of a post without a `link_id`
OVERSAMPLING = 2  # this multiple of `per_class` posts is drawn at first, since some will be dropped as repeats
MIN_GROUPS_PER_CLASS = 3
MAX_CLASSES = 200
ABLATION_POSTS = 6000  # the size of the subsample on which the report measures each step of the text preparation


class Sampling(msgspec.Struct, frozen=True):
    """The options that decide which posts are selected."""

    subreddits: list[str] | None  # in lower case. None: all
    per_class: int | None  # None: all usable posts
    seed: int
    exclude_authors: list[str]


class CandidatesSummary(msgspec.Struct, frozen=True):
    """What `find_candidates` saw in one scan task, besides the candidates."""

    dropped: dict[str, int]  # the number of posts, by the reason for dropping them
    spellings: list[str]  # every subreddit as the input spells it, whether or not it is studied


def find_candidates(draft: Draft, scan: ScanTask, columns: list[str], sampling: Sampling) -> CandidatesSummary:
    """Store the usable posts of one scan task that may enter the sample, in the step's folder `draft`."""
    tables: list[pa.Table] = []
    dropped: Counter[str] = Counter()
    spellings: set[str] = set()
    for rows in scan.read(columns):
        report_progress()
        if REJECT_REASON in columns:
            rows = rows.filter(rows[REJECT_REASON].is_null())
        dropped["posts_without_label"] += rows["subreddit"].null_count

        labelled, subreddit_names = label_rows(rows, sampling.subreddits)
        spellings.update(subreddit_names.to_pylist())

        with_text = labelled.filter(pc.invert(pc.match_substring_regex(labelled["body"], DELETED_OR_EMPTY)))
        dropped["deleted_or_empty"] += len(labelled) - len(with_text)

        by_people = _drop_bots(with_text, sampling.exclude_authors)
        dropped["by_bots"] += len(with_text) - len(by_people)

        tables.append(_to_candidates(by_people, sampling.seed))
        if sampling.per_class:
            # Trimming after each batch of rows keeps memory in proportion to the sample, however large the input.
            tables = [_first_of_each_label(pa.concat_tables(tables), OVERSAMPLING * sampling.per_class)]
    draft.write_table(TABLE_FILE, pa.concat_tables(tables), use_dictionary=["label"], write_statistics=False)
    return CandidatesSummary(dict(dropped), sorted(spellings))


def label_rows(rows: pa.Table, subreddits: list[str] | None) -> tuple[pa.Table, pa.Array]:
    """Add the column `label`, and keep the rows of the given subreddits, or with None all that have a subreddit.

    Also return the names of all subreddits in `rows`, as they are spelled there but without "r/".
    """
    encoded = rows["subreddit"].combine_chunks().dictionary_encode()
    spellings = pc.replace_substring_regex(encoded.dictionary, "^/?r/", "")
    labels = pc.utf8_lower(spellings).take(encoded.indices)
    is_studied = pc.is_in(labels, pa.array(subreddits)) if subreddits else labels.is_valid()
    return rows.append_column("label", labels).filter(is_studied), spellings


def _drop_bots(posts: pa.Table, exclude_authors: list[str]) -> pa.Table:
    """Drop the posts of well-known bots and of excluded authors, and those that say that a bot wrote them."""
    author_is_person = is_person(posts["author"].fill_null(""), exclude_authors)
    has_bot_signature = pc.match_substring_regex(posts["body"], BOT_SIGNATURE)
    return posts.filter(pc.and_not(author_is_person, has_bot_signature))


def _to_candidates(posts: pa.Table, seed: int) -> pa.Table:
    """Add hashes of each post's text and thread, and a key that shuffles the posts when they are sorted by it."""
    # Texts that differ only in letter case or spacing count as the same.
    lower_case = pc.utf8_lower(pc.utf8_trim_whitespace(posts["body"]))
    text_hashes = stable_hash(pc.binary_join(pc.ascii_split_whitespace(lower_case), " "), seed=0)
    thread_hashes = _hash_threads(posts)
    text_and_thread = pa.array(text_hashes ^ thread_hashes).cast(pa.string())
    identity = pc.binary_join_element_wise(text_and_thread, posts["label"], " ")
    fallback_ids = pa.array(text_hashes).cast(pa.string())
    return pa.table(
        {
            "id": pc.coalesce(posts["id"], fallback_ids),
            "body": posts["body"],
            "label": posts["label"],
            "shuffle_key": stable_hash(identity, seed),
            "text_hash": text_hashes,
            "thread_hash": thread_hashes,
        }
    )


def _hash_threads(posts: pa.Table) -> Hashes:
    """Hash each post's `link_id`, which names its thread with or without Reddit's prefix "t3_"."""
    if "link_id" not in posts.column_names or posts["link_id"].null_count == len(posts):
        return np.full(len(posts), NO_THREAD, np.uint64)
    threads = pc.replace_substring_regex(posts["link_id"], "^t3_", "").fill_null("")
    hashes = stable_hash(threads, seed=0, purpose="thread")
    hashes[np.asarray(pc.equal(threads, ""))] = NO_THREAD
    return hashes


def _first_of_each_label(candidates: pa.Table, count: int) -> pa.Table:
    """Keep the `count` candidates of each label that have the lowest shuffle keys."""
    label_codes = np.asarray(candidates["label"].combine_chunks().dictionary_encode().indices)
    ranks = ranks_in_class(label_codes, candidates["shuffle_key"].to_numpy())
    return candidates.filter(ranks < count)


@dataclass(frozen=True)
class _Index:
    """The candidates of all scan tasks, one task after another, without their texts."""

    labels: list[str]
    label_codes: Ints  # for each candidate, an index into `labels`
    shuffle_keys: Hashes
    text_hashes: Hashes
    thread_hashes: Hashes
    scan_ends: Ints  # for each scan task, the row after its last candidate


def select_posts(
    draft: Draft, candidate_folders: Sequence[StoragePath], sampling: Sampling, folds: int
) -> DatasetMetadata:
    """Select the posts to study, and store for each scan task which of its candidates they are.

    Return the classes, the counts of selected and of dropped posts, and a note on classes that are too small.
    Raise InputError if the labels are missing or too many, or if fewer than two classes are large enough.
    """
    index = _read_index(candidate_folders)
    summaries = [folder.summary(CandidatesSummary) for folder in candidate_folders]
    spellings = _all_spellings(summaries)
    _check_labels(index.labels, sampling.subreddits, spellings)
    names = _display_names(index.labels, spellings)

    rows, groups, n_repeated = _draw_sample(index, sampling.per_class)
    label_codes = index.label_codes[rows]
    # Adding the label to the group's hash makes a group count once for each label that it has.
    is_first_of_group = _is_first_occurrence(groups + label_codes.astype(np.uint64))
    post_counts = np.bincount(label_codes, minlength=len(names))
    group_counts = np.bincount(label_codes[is_first_of_group], minlength=len(names))
    is_large_enough, notes = _check_class_sizes(names, post_counts, group_counts, folds)

    # The labels that are large enough become the classes, in alphabetical order.
    class_codes = sorted(np.flatnonzero(is_large_enough).tolist(), key=lambda code: index.labels[code])
    class_of_label = np.full(len(names), NO_LABEL, np.int16)
    class_of_label[class_codes] = np.arange(len(class_codes))

    kept = is_large_enough[label_codes]
    y = class_of_label[label_codes[kept]]
    in_ablation = _ablation_subsample(y, is_first_of_group[kept], len(class_codes))
    _write_selection(draft, index.scan_ends, rows[kept], y, groups[kept], in_ablation)

    counts = [Count("posts", int(post_counts[code]), names[code]) for code in class_codes]
    counts += _count_dropped(summaries)
    counts.append(Count("repeated_in_another_thread", n_repeated))
    counts.append(Count("in_small_classes", int((~kept).sum())))
    classes = [names[code] for code in class_codes]
    return DatasetMetadata(classes, feature_names=[], counts=counts, notes=notes)


def read_selected(candidate_folder: StoragePath, selection_folder: StoragePath, scan_number: int) -> pa.Table:
    """Return the selected posts of one scan task.

    The columns are `id`, `body`, `position` (in the shuffled order of all selected posts), `y` (the class), `group`
    and `in_ablation`.
    """
    selection = selection_folder.read_table(_selection_file(scan_number))
    posts = candidate_folder.read_table(TABLE_FILE, ["id", "body"]).take(selection["row"])
    for name in ("position", "y", GROUP, "in_ablation"):
        posts = posts.append_column(name, selection[name])
    return posts


def _read_index(candidate_folders: Sequence[StoragePath]) -> _Index:
    columns = ["label", "shuffle_key", "text_hash", "thread_hash"]
    tables = [folder.read_table(TABLE_FILE, columns, read_dictionary=["label"]) for folder in candidate_folders]
    scan_ends = np.cumsum([len(table) for table in tables])
    candidates = pa.concat_tables(tables).unify_dictionaries()
    del tables  # frees the label codes from before the dictionaries were unified
    labels = candidates["label"].combine_chunks()
    return _Index(
        labels=labels.dictionary.to_pylist(),
        label_codes=labels.indices.to_numpy(),
        shuffle_keys=candidates["shuffle_key"].to_numpy(),
        text_hashes=candidates["text_hash"].to_numpy(),
        thread_hashes=candidates["thread_hash"].to_numpy(),
        scan_ends=scan_ends,
    )


def _all_spellings(summaries: list[CandidatesSummary]) -> list[str]:
    """Return the distinct spellings of subreddits, in descending order: "paris" comes before "Paris"."""
    spellings: set[str] = set()
    for summary in summaries:
        spellings.update(summary.spellings)
    return sorted(spellings, reverse=True)


def _display_names(labels: list[str], spellings: list[str]) -> list[str]:
    """Return the name that the output shows for each label: the last of its spellings in the list."""
    # The labels were lower-cased by Arrow, which differs from `str.lower` on letters such as the "İ" of İstanbul.
    label_of_spelling = pc.utf8_lower(pa.array(spellings)).to_pylist()
    spelling_of_label = dict(zip(label_of_spelling, spellings, strict=True))
    return [spelling_of_label[label] for label in labels]


def _check_labels(labels: list[str], subreddits: list[str] | None, spellings: list[str]) -> None:
    """Raise InputError if the posts have no labels or too many, or if a requested subreddit has no candidate."""
    if not spellings:
        raise InputError(
            "The posts have no labels. They need a column 'subreddit': if it has another name, use `rename`."
        )
    for name in subreddits or []:
        if name not in labels:
            raise InputError(f"No usable post is from the subreddit {name!r}. {suggest(name, spellings)}")
    if len(labels) > MAX_CLASSES:
        raise InputError(f"There are {len(labels):,} classes, above the limit of {MAX_CLASSES}. Choose `subreddits`.")


def _draw_sample(index: _Index, per_class: int | None) -> tuple[Ints, Hashes, int]:
    """Shuffle the candidates, drop the texts that repeat across threads, and keep up to `per_class` of each label.

    Return the rows of the index in shuffled order, the group of each, and the number that were dropped as repeats.
    """
    rows = np.argsort(index.shuffle_keys, kind="stable")
    if per_class:
        rows = rows[ranks_in_class(index.label_codes[rows]) < OVERSAMPLING * per_class]

    # All posts with the same text get the group of the first of them. A common text such as "Thanks" would then tie
    # most threads together, so it is dropped from every thread but that one.
    texts = index.text_hashes[rows]
    threads = index.thread_hashes[rows]
    has_thread = threads != NO_THREAD
    groups = _value_at_first_occurrence(keys=texts, values=np.where(has_thread, threads, texts))
    is_repeat = has_thread & (threads != groups)
    rows = rows[~is_repeat]
    groups = groups[~is_repeat]

    if per_class:
        in_sample = ranks_in_class(index.label_codes[rows]) < per_class
        rows = rows[in_sample]
        groups = groups[in_sample]
    return rows, groups, int(is_repeat.sum())


def _check_class_sizes(names: list[str], post_counts: Ints, group_counts: Ints, folds: int) -> tuple[Bools, list[str]]:
    """Return which labels are large enough to be classes, and a note that names the others, if there are any.

    Raise InputError if fewer than two are large enough.
    """
    is_large_enough = (post_counts >= folds) & (group_counts >= MIN_GROUPS_PER_CLASS)
    too_small = sorted(
        f"{names[code]} (posts: {post_counts[code]:,}, threads or texts: {group_counts[code]})"
        for code in np.flatnonzero(~is_large_enough)
    )
    rule = (
        f"A class needs {folds} posts, one for each fold, from {MIN_GROUPS_PER_CLASS} different threads or, "
        f"where threads are unknown, with {MIN_GROUPS_PER_CLASS} different texts."
    )
    if is_large_enough.sum() < 2:
        listed = format_list(too_small) or "none"
        raise InputError(f"Fewer than two classes are large enough. {rule}\nToo small: {listed}.")
    notes = [f"Left out as too small: {format_list(too_small)}. {rule}"] if too_small else []
    return is_large_enough, notes


def _ablation_subsample(y: Ints, is_first_of_group: Bools, n_classes: int) -> Bools:
    """Mark about `ABLATION_POSTS` of the shuffled posts, divided equally among the classes."""
    in_subsample = ranks_in_class(y) < ABLATION_POSTS / n_classes
    # A class's first posts may all be of one thread, and cross-validation needs several groups of each class.
    first_posts = np.flatnonzero(is_first_of_group)
    in_first_groups = ranks_in_class(y[first_posts]) < MIN_GROUPS_PER_CLASS
    in_subsample[first_posts[in_first_groups]] = True
    return in_subsample


def _write_selection(draft: Draft, scan_ends: Ints, rows: Ints, y: Ints, groups: Hashes, in_ablation: Bools) -> None:
    """Write a file for each scan task. All arrays but `scan_ends` have a value for each post, in shuffled order."""
    positions_by_row = np.argsort(rows)
    scan_boundaries = rows[positions_by_row].searchsorted(scan_ends[:-1])
    scan_starts = [0, *scan_ends[:-1]]
    for scan_number, positions in enumerate(np.split(positions_by_row, scan_boundaries)):
        columns = {
            "row": rows[positions] - scan_starts[scan_number],  # among the scan task's own candidates
            "position": positions,
            "y": y[positions],
            GROUP: groups[positions],
            "in_ablation": in_ablation[positions],
        }
        draft.write_table(_selection_file(scan_number), pa.table(columns))


def _selection_file(scan_number: int) -> str:
    return f"scan-{scan_number:05}.parquet"


def _count_dropped(summaries: list[CandidatesSummary]) -> list[Count]:
    """Add up the posts that the scan tasks dropped, for each reason."""
    totals: Counter[str] = Counter()
    for summary in summaries:
        totals.update(summary.dropped)
    return [Count(reason, total) for reason, total in totals.items()]


def _value_at_first_occurrence(keys: Hashes, values: Hashes) -> Hashes:
    """Return for each row the value of the first row that has the same key."""
    _, first_rows, key_of_row = np.unique(keys, return_index=True, return_inverse=True)
    return np.asarray(values[first_rows][key_of_row])


def _is_first_occurrence(keys: Hashes) -> Bools:
    """Mark the first row that has each key."""
    _, first_rows = np.unique(keys, return_index=True)
    is_first = np.zeros(len(keys), bool)
    is_first[first_rows] = True
    return is_first
