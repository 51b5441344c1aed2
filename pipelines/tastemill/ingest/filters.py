"""From the filters that users type to a selection."""

from __future__ import annotations

import re
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import msgspec
import numpy as np

from tastemill.errors import InputError, UsageError
from tastemill.ingest.readers.text import guess_encoding
from tastemill.ingest.request import Input
from tastemill.lake.selection import Selection
from tastemill.lake.sources import Source

MAX_NAMES = 2_000_000
LARGEST_LIST = 64 << 20
HEADINGS = {"r": {"subreddit", "subreddits"}, "u": {"author", "authors", "username", "usernames"}}


def selection_of(request: Input, base: Path) -> Selection:
    since = None if request.since is None else _period("since", request.since)[0]
    before = None if request.until is None else _period("until", request.until)[1]
    if since is not None and before is not None and since >= before:
        raise UsageError(f"`since` ({request.since}) is after `until` ({request.until}).")
    return Selection(_names(request.subreddits, "r", base), _names(request.authors, "u", base), since, before)


def months_of(last: str) -> int:
    if not (match := re.fullmatch(r"([1-9]\d{0,3}) *(month|year)s?", last.strip().lower())):
        raise UsageError(f'`last` is a number of months or years, such as "12 months", not {last!r}.')
    return int(match[1]) * (12 if match[2] == "year" else 1)


def restrict_to_last_months(last: str | None, selection: Selection, sources: list[Source]) -> Selection:
    """Narrow the selection to the months up to the newest that it has in the sources."""
    spans = [part.span for source in sources for part in source.metadata.parts if part.span]
    months = [span.month for span in spans if selection.within(span.first, span.last)]
    if last is None or not months:
        return selection
    start = np.datetime64(max(months)) - np.timedelta64(months_of(last) - 1, "M")
    return msgspec.structs.replace(selection, since=max(int(start.astype("M8[s]").astype(int)), selection.since or 0))


def normalise_name(name: str, prefix: str) -> str:
    """`r/Metal`, `metal` and the link to it are one name."""
    long = {"r": "r", "u": "u|user"}[prefix]
    return re.sub(rf"^((https?://)?(\w+\.)?reddit\.com)?/?({long})/|/$", "", name.strip().lower())


def _names(given: str | list[str] | None, prefix: str, base: Path) -> list[str] | None:
    if given is None:
        return None
    names: set[str] = set()
    for item in given.split(",") if isinstance(given, str) else given:
        listed = item.strip().startswith("@")
        words = _read_list(base / Path(item.strip()[1:]).expanduser(), prefix) if listed else _words(item)
        names.update(normalise_name(word, prefix) for word in words)
    if not names or len(names) > MAX_NAMES:
        raise UsageError(
            f"A filter takes from 1 to the limit of {MAX_NAMES:,} names, and {given!r:.80} has {len(names):,}."
        )
    return sorted(names)


def _read_list(path: Path, prefix: str) -> list[str]:
    try:
        with path.open("rb") as file:
            content = file.read(LARGEST_LIST + 1)
        if len(content) > LARGEST_LIST:
            raise InputError(f"{path} is larger than the limit of {LARGEST_LIST >> 20} MiB for a list of names.")
        text = content.decode(guess_encoding(content))
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"Cannot read the list of names {path}: {error}. It is a text file with a name on each line."
        ) from None
    words = _words(re.sub(r"(?m)(^|\s)#[^\r\n]*|^sep=.", " ", text))
    return words[1:] if words and words[0].lower() in HEADINGS[prefix] else words


def _words(text: str) -> list[str]:
    return re.findall(r"[^\s,;|\"'\ufeff\u200b\u201c\u201d\u2018\u2019\x1a]+", text)


def _period(option: str, value: str | int | date) -> tuple[int, int]:
    """The first second of a year, month, day or moment, and the first after it."""
    text = re.sub(r"^(\d{4})[-/.](\d\d?)(?:[-/.](\d\d?))?(?!\d)", _padded, str(value).strip()).removesuffix(" UTC")
    try:
        if re.fullmatch(r"\d{9,10}", text):
            return int(text), int(text) + 1
        if re.fullmatch(r"\d{4}(-\d\d){0,2}", text):
            period = np.datetime64(text)
            start, end = (
                (period + np.arange(2).astype(f"m8[{np.datetime_data(period.dtype)[0]}]")).astype("M8[s]").astype(int)
            )
            return int(start), int(end)
        moment = datetime.fromisoformat(text)
        start = int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())
        return start, start + int(timedelta(days=1).total_seconds() if text.isdigit() else 1)
    except (ValueError, OverflowError):
        raise UsageError(
            f"`{option}` is a date with the year first, such as 2015-05-31 or 2015-05, not {value!r}."
        ) from None


def _padded(match: re.Match[str]) -> str:
    return "-".join(number.zfill(2) for number in match.groups() if number)
