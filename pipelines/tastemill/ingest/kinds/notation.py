"""Parsing keys, modes, metres and durations, as tables of songs and spreadsheets spell them.

Each `parse_...` function takes the text of a cell in lower case, and raises `ValueError` or `LookupError` if it cannot
read it. `read_cell` applies one to any text.
"""

from __future__ import annotations

import math
import re
import statistics
from collections.abc import Callable
from datetime import timedelta
from functools import partial

from tastemill.ingest.locale_format import EXCEL_EPOCH, MISSING, MONTHS

Parser = Callable[[str], float | None]

SEMITONES_ABOVE_C = {"c": 0, "d": 2, "e": 4, "f": 5, "g": 7, "a": 9, "b": 11}
ACCIDENTALS = {"": 0, "#": 1, "♯": 1, "sharp": 1, "b": -1, "♭": -1, "flat": -1}
# Such as "c#", "b flat", "c#/db" or "f# minor".
KEY_NAME = re.compile(r"(?P<note>[a-g])[ -]?(?P<accidental>#|♯|sharp|b|♭|flat|)(/.*| ?m(aj|in)?(or)?)?")
NO_KEY = -1  # Spotify's value where it detected none

MODES = {"major": 1, "maj": 1, "true": 1, "minor": 0, "min": 0, "false": 0}

METRE = re.compile(r"(?P<beats>\d\d?)([.,]0+|/(2|4|8|16))?")  # such as "3", "3.0" or "3/4"
EXCEL_DAY_NUMBER = re.compile(r"(?P<days>[3-6]\d{4})([.,]0+)?")
TIME_OR_YEAR = re.compile(r"[ t]\d+:.*|\d{4}")

# The units of a duration, in milliseconds.
MILLISECOND = 1
SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
MIN_MEDIAN_DURATION = 20 * SECOND  # the median song of any table is longer than this
MAX_DURATION = 1e10  # in any unit
CLOCK = re.compile(r"(\d+):(\d\d)(?::(\d\d))?")
# A number with a separator between its thousands, such as "225,000" or "225.000,5".
GROUPED_NUMBER = re.compile(r"(?P<whole>\d{1,3}([,.' \u00a0\u202f\u2019]\d{3})+)([.,]\d\d?)?")


def read_cell(parse: Parser, text: str) -> float | None:
    """Return a cell's value: None if it is missing, and NaN if it cannot be read."""
    if text in MISSING:
        return None
    try:
        return parse(text.lower())
    except (ValueError, LookupError):
        return math.nan


def parse_key(text: str) -> int | None:
    """Return a key as its pitch class, from 0 for C to 11 for B, or None if the song has none."""
    name = KEY_NAME.fullmatch(text)
    if name:
        return (SEMITONES_ABOVE_C[name["note"]] + ACCIDENTALS[name["accidental"]]) % 12
    number = _parse_integer(text, minimum=NO_KEY, maximum=11)
    return None if number == NO_KEY else number


def parse_mode(text: str) -> int:
    """Return 1 for major and 0 for minor."""
    if text in MODES:
        return MODES[text]
    return _parse_integer(text, minimum=0, maximum=1)


def parse_metre(text: str) -> int:
    """Return the beats in a bar.

    A spreadsheet turns 3/4 into 3 April or 4 March. Spotify's metres all count quarter notes, so either the day or the
    month of such a date is 4, and the other is the beats.
    """
    metre = METRE.fullmatch(text)
    if metre:
        return int(metre["beats"])
    numbers = _day_and_month(text)
    numbers.remove(4)
    return _parse_integer(str(numbers[0]), minimum=1, maximum=12)


def guess_duration_unit(texts: list[str]) -> int:
    """Return the unit of a column of durations, in milliseconds: the smallest that makes its median a song's length."""
    numbers = [text for text in texts if ":" not in text]  # a clock time has its own units
    for unit in (MILLISECOND, SECOND):
        durations = [read_cell(partial(parse_duration_ms, unit=unit), text) for text in numbers]
        positive = [duration / unit for duration in durations if duration is not None and duration > 0]
        if positive and statistics.median(positive) > MIN_MEDIAN_DURATION / unit:
            return unit
    return MINUTE


def parse_duration_ms(text: str, unit: int) -> float:
    """Return the milliseconds of a clock time such as 3:45, or of a number in `unit`. -1 (unknown) becomes 0."""
    clock = CLOCK.fullmatch(text)
    if clock:
        return _clock_milliseconds(clock)
    # Only milliseconds come in thousands: in any other unit, 3.750 has decimals.
    grouped = GROUPED_NUMBER.fullmatch(text) if unit == MILLISECOND else None
    digits = re.sub(r"\D", "", grouped["whole"]) if grouped else text.replace(",", ".")
    number = float(digits)
    if not -1 <= number < MAX_DURATION:
        raise ValueError(text)
    return max(number, 0) * unit


def _clock_milliseconds(clock: re.Match[str]) -> int:
    """Read a match of `CLOCK` as minutes:seconds or hours:minutes:seconds."""
    first, second, third = (int(part or 0) for part in clock.groups())
    # A spreadsheet takes 3:45 for a time of day, and saves it as 03:45:00. That too is minutes and seconds.
    is_time_of_day = first != 0 and third == 0
    if clock[3] is None or is_time_of_day:
        return first * MINUTE + second * SECOND
    return first * HOUR + second * MINUTE + third * SECOND


def _day_and_month(date: str) -> list[int]:
    """Return the day and the month of a date, in either order."""
    day_number = EXCEL_DAY_NUMBER.fullmatch(date)
    if day_number:
        date = f"{EXCEL_EPOCH + timedelta(days=int(day_number['days'])):%Y-%m-%d}"
    words = re.findall(r"[a-z]{3,}|\d+", TIME_OR_YEAR.sub("", date))
    return [int(word) if word.isdigit() else MONTHS[word[:3]] for word in words[:2]]


def _parse_integer(text: str, minimum: int, maximum: int) -> int:
    number = float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    if not minimum <= number <= maximum or not number.is_integer():
        raise ValueError(text)
    return int(number)
