"""Keys, modes, metres and durations, as song tables and spreadsheets spell them."""

from __future__ import annotations

import math
import re
import statistics
from collections.abc import Callable
from datetime import timedelta
from functools import partial

from tastemill.ingest.locale_format import EXCEL_EPOCH, MISSING, MONTHS

NOTES = {"c": 0, "d": 2, "e": 4, "f": 5, "g": 7, "a": 9, "b": 11}
ACCIDENTALS = {"": 0, "#": 1, "♯": 1, "sharp": 1, "b": -1, "♭": -1, "flat": -1}
MODES = {"major": 1, "maj": 1, "true": 1, "minor": 0, "min": 0, "false": 0}


def read(notation: Callable[[str], float | None], text: str) -> float | None:
    """None for a value that is not known, and NaN for one that cannot be read."""
    try:
        return None if text in MISSING else notation(text.lower())
    except (ValueError, LookupError):
        return math.nan


def pitch_class(text: str) -> int | None:
    if note := re.fullmatch(r"([a-g])[ -]?(#|♯|sharp|b|♭|flat|)(/.*| ?m(aj|in)?(or)?)?", text):
        return (NOTES[note[1]] + ACCIDENTALS[note[2]]) % 12
    return None if (number := _whole(text, -1, 11)) == -1 else number  # Spotify's -1: no key was found


def mode(text: str) -> int:
    return MODES[text] if text in MODES else _whole(text, 0, 1)


def beats(text: str) -> int:
    """A spreadsheet turns 3/4 into 3 April or 4 March. Spotify's metres are all in quarters: the rest is the beats."""
    if metre := re.fullmatch(r"(\d\d?)([.,]0+|/(2|4|8|16))?", text):
        return int(metre[1])
    if re.fullmatch(r"[3-6]\d{4}([.,]0+)?", text):
        text = f"{EXCEL_EPOCH + timedelta(int(text[:5])):%Y-%m-%d}"
    words = re.findall(r"[a-z]{3,}|\d+", re.sub(r"[ t]\d+:.*|\d{4}", "", text))[:2]
    numbers = [int(word) if word.isdigit() else MONTHS[word[:3]] for word in words]
    numbers.remove(4)
    return _whole(str(numbers[0]), 1, 12)


def duration_unit(texts: list[str]) -> int:
    """The milliseconds in a column's unit, by what makes its median a song's length."""
    for unit, least in ((1, 20_000), (1000, 20)):
        values = [read(partial(milliseconds, unit=unit), text) for text in texts if ":" not in text]
        if (known := [value / unit for value in values if value and value > 0]) and statistics.median(known) > least:
            return unit
    return 60_000


def milliseconds(text: str, unit: int) -> float:
    if clock := re.fullmatch(r"(\d+):(\d\d)(?::(\d\d))?", text):
        first, second, third = (int(part or 0) for part in clock.groups())
        # A spreadsheet takes 3:45 for a time of day, and saves it as 03:45:00.
        return 1000 * (3600 * first + 60 * second + third if clock[3] and (third or not first) else 60 * first + second)
    grouped = unit == 1 and re.fullmatch(r"(\d{1,3}([,.' \u00a0\u202f\u2019]\d{3})+)([.,]\d\d?)?", text)
    number = float(re.sub(r"\D", "", grouped[1]) if grouped else text.replace(",", "."))
    if not -1 <= number < 1e10:
        raise ValueError(text)
    return max(number, 0) * unit


def _whole(text: str, least: int, most: int) -> int:
    number = float(text.replace(",", ".").replace("\u2212", "-"))
    if not least <= number <= most or number % 1:
        raise ValueError(text)
    return int(number)
