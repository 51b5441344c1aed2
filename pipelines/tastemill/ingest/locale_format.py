"""How a file spells numbers and dates, judged from its first rows, and their plain spelling."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import date, datetime, timedelta

import pyarrow as pa
import pyarrow.compute as pc

from tastemill.errors import UnreadableError

MISSING = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "\\N", "-"]
BOOLEANS = {
    "true": "true t yes y on 1.0 1,0 wahr vrai verdadero verdadeiro vero waar sant sand tosi prawda ja oui si sí",
    "false": "false f no n off 0.0 0,0 falsch faux falso onwaar usann falsk falskt epätosi fałsz nein non nee",
}
FREE_TEXT = {"body", "lyrics"}  # in any other field, spaces around a value are a slip
ORDERS = ("dmy", "mdy", "ymd")
MONTHS = {name: number for number, name in enumerate("jan feb mar apr may jun jul aug sep oct nov dec".split(), 1)}
EXCEL_EPOCH = datetime(1899, 12, 30)

ROUNDED = r"^\d([.,]\d{1,5})?E\+\d+$"
_PLAIN_DATE = r"^(\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d[\d.]*)?( ?(Z|UTC|[+-][\d:]+))?)?|\d{9,}(\.\d*)?)$"
_DATE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?([a-z]+|\d+)(?:st|nd|rd|th)?[-./ ]+([a-z]+|\d+)(?:st|nd|rd|th)?"
    r"[-./, ]+(\d+)\.?(?:[ ,t]+(\d\d?):(\d\d)(?::(\d\d)[\d.]*)? ?([ap]m)? ?(z|utc|gmt|[+-][\d:]+)?)?"
)


@dataclass(frozen=True)
class LocaleFormat:
    decimal: str = "."
    date_format: str | None = None
    orders: tuple[str, ...] = ORDERS  # of day, month and year, that fit the first rows
    plain_dates: bool = True

    def respell(self, field: pa.Field, text: pa.ChunkedArray) -> pa.ChunkedArray:
        """What cannot be read stays as it is, and so becomes a bad row."""
        if field.name in FREE_TEXT:
            return text
        text = pc.utf8_trim_whitespace(text)
        text = pc.if_else(pc.is_in(text, pa.array([""] if field.type == pa.string() else MISSING)), None, text)
        if field.type == pa.string():
            # A spreadsheet turns an id such as 1e5 into a rounded number, and an export guards -name with a '.
            text = pc.if_else(pc.match_substring_regex(text, ROUNDED), None, text) if field.name == "id" else text
            guarded = pc.any(pc.starts_with(text, "'")).as_py()
            return pc.replace_substring_regex(text, "^'([-=+@])", r"\1") if guarded else text
        if pa.types.is_temporal(field.type):
            if not self.date_format and _odd_dates(text) == []:
                return text
            distinct = text.unique().drop_null()
            plain = [self._date(field.name, value) for value in distinct.to_pylist()]
            return pa.array(plain, pa.string()).take(pc.index_in(text, distinct))
        if pa.types.is_boolean(field.type):
            text = pc.utf8_normalize(text, "NFKC")
            words = {word: value for value, words in BOOLEANS.items() for word in words.split()}
            return pc.coalesce(pa.array(words.values()).take(pc.index_in(pc.utf8_lower(text), pa.array(words))), text)
        thousands = "[ '\u2019" + ("," if self.decimal == "." else ".") + "]"
        text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "\u2212", "-")
        text = pc.replace_substring_regex(text, r"^\((\d[\d., ]*)\)$|^(\d[\d., ]*)-$", r"-\1\2")  # as accountants write
        grouped = pc.match_substring_regex(text, rf"^-?[1-9]\d{{0,2}}({thousands}\d{{3}})+(\{self.decimal}\d*)?$")
        if pc.any(grouped).as_py():
            text = pc.if_else(grouped, pc.replace_substring_regex(text, thousands, ""), text)
        if pa.types.is_floating(field.type):
            text = pc.replace_substring_regex(text, r" ?%$", "e-2")
        return text if self.decimal == "." else pc.replace_substring(text, ",", ".")

    def _date(self, field: str, text: str) -> str:
        if re.match(ROUNDED, text):
            return "rounded by a spreadsheet"
        if self.date_format:
            try:
                return datetime.strptime(text, self.date_format).isoformat()
            except ValueError:
                return text if re.match(_PLAIN_DATE, text) else f"not {self.date_format}"
        readings = {reading for order in self.orders if (reading := _read_date(text, order))}
        if len(readings) > 1:
            days = " or ".join(sorted(reading[:10] for reading in readings))
            example = re.sub(r"\d+([-./ ])\d+[-./ ](\d+)", _day_first, text, count=1)
            example = re.sub(r"\d+:\d+(:\d+)?", lambda time: "%H:%M:%S" if time[1] else "%H:%M", example)
            raise UnreadableError(
                f"has an ambiguous {field}: {text!r} may be {days}",
                f"Say which with `date_format` (--date-format), such as {example!r} for the day first.",
            )
        return readings.pop() if readings else text


def judge_spelling(sample: pa.Table, schema: pa.Schema, date_format: str | None, decimal: str = ".") -> LocaleFormat:
    """`decimal` is the mark to assume if no number in the sample shows it."""
    numbers = [sample[f.name] for f in schema if pa.types.is_floating(f.type) or pa.types.is_integer(f.type)]
    shown = {mark: sum(_count(column, _decimal_pattern(mark)) for column in numbers) for mark in ".,"}
    for column in (sample[field.name] for field in schema if pa.types.is_integer(field.type)):
        if _count(column, r"^-?\d+$"):  # beside plain whole numbers, 2.000 is two thousand
            shown[","] += _count(column, r"^-?[1-9]\d{0,2}(\.\d{3})+$")
    dates = [text for f in schema if pa.types.is_temporal(f.type) for text in _odd_dates(sample[f.name])[:5000]]
    fitting = {order: sum(bool(_read_date(text, order)) for text in dates) for order in ORDERS}
    return LocaleFormat(
        decimal=max(shown, key=lambda mark: (shown[mark], mark == decimal)),
        date_format=date_format,
        orders=tuple(order for order, count in fitting.items() if count == max(fitting.values())),
        plain_dates=not dates and not date_format,
    )


def _decimal_pattern(mark: str) -> str:
    """Numbers in which the mark cannot be one of thousands."""
    return rf"^\s*-?(0?\{mark}\d+|\d+\{mark}(\d\d?|\d{{4,}}))([eE][-+]?\d+)?\s*$"


def _count(text: pa.ChunkedArray, pattern: str) -> int:
    return int(pc.sum(pc.match_substring_regex(text, pattern)).as_py() or 0)


def _odd_dates(text: pa.ChunkedArray) -> list[str]:
    distinct = pc.utf8_trim_whitespace(text.unique().drop_null())
    odd: list[str] = distinct.filter(pc.invert(pc.match_substring_regex(distinct, _PLAIN_DATE))).to_pylist()
    return [value for value in odd if value not in MISSING]


def _day_first(match: re.Match[str]) -> str:
    return match[1].join(["%d", "%m", "%Y" if len(match[2]) == 4 else "%y"])


def _read_date(text: str, order: str) -> str | None:
    """The ISO form of a date from 2000 to 2099, if it can be read in this order."""
    if re.fullmatch(r"[3-6]\d{4}([.,]\d+)?", text):  # a spreadsheet's count of days
        return (EXCEL_EPOCH + timedelta(seconds=round(float(text.replace(",", ".")) * 86400))).isoformat()
    if not (match := _DATE.fullmatch(re.sub(r"^(20\d\d)(\d\d)(\d\d)$", r"\1-\2-\3", text.lower()))):
        return None
    first, second, third, hour, minute, seconds, half, zone = match.groups()
    if len(first) == 4 and first.isdigit():
        order = "ymd"
    elif not (first + second).isdigit():  # a month's name: the year comes last
        order = "dmy" if first.isdigit() else "mdy"
    parts = dict(zip(order, (first, second, third), strict=True))
    try:
        year = int(parts["y"]) + (2000 if len(parts["y"]) == 2 else 0)
        day = date(year, MONTHS.get(parts["m"][:3]) or int(parts["m"]), int(parts["d"]))
    except (ValueError, OverflowError):
        return None
    hours = int(hour or 0) % 12 + (12 if half == "pm" else 0) if half else int(hour or 0)
    offset = zone if zone and zone[0] in "+-" else ""
    return f"{day}T{hours:02}:{minute or '00'}:{seconds or '00'}{offset}" if 2000 <= year < 2100 else None
