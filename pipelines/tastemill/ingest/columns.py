"""Finding the wanted fields among a file's columns, however they are spelled."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

from tastemill.errors import UnreadableError, format_list, suggest
from tastemill.ingest.fields import ReadSpec

MAX_NAME_LENGTH = 200
TITLE_ROWS = 50  # how far down a header is looked for


def find_columns(names: Sequence[str], wanted: ReadSpec) -> dict[str, int]:
    """The position in `names` of each wanted field that is there."""
    renamed = {_bare(old): new for old, new in wanted.hints.rename.items()}
    positions: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        if (bare := _bare(name)) in renamed:
            positions[_bare(renamed[bare])] = [position]
        elif bare not in map(_bare, renamed.values()):
            positions.setdefault(bare, []).append(position)
    found = {}
    for field in wanted.fields.schema.names:
        spellings = map(_bare, _spellings(field, wanted))
        if candidates := next((positions[bare] for bare in spellings if bare in positions), None):
            exact = [position for position in candidates if names[position] == field]
            if len(exact or candidates) > 1:
                raise UnreadableError(f"has several columns for {field!r}", "Remove or rename all but one.")
            found[field] = (exact or candidates)[0]
    return found


def check_columns(names: Sequence[str], wanted: ReadSpec) -> dict[str, int]:
    """`find_columns`, refusing a file that lacks a field that it must have."""
    found, fields = find_columns(names, wanted), wanted.fields
    renamed = {_bare(old): _bare(new) for old, new in wanted.hints.rename.items()}
    fields.check_names({renamed.get(bare, bare) for bare in map(_bare, names)}, set(found))
    for old, new in wanted.hints.rename.items():
        known = [*fields.schema.names, *fields.known]
        if _bare(new) not in ["", *map(_bare, known)]:
            raise UnreadableError(f"cannot have {old!r} renamed to {new!r}, which is no field", suggest(new, known))
        if _bare(old) not in map(_bare, names):
            raise UnreadableError(f"has no column {old!r} to rename", suggest(old, names))
    for field in [*fields.required, *fields.expected]:
        if field not in found:
            shown = [repr(name[:40]) for name in names if name]
            hint = suggest(field, names if field in fields.required else [*names, *fields.known])
            raise UnreadableError(
                f"has no field {field!r}",
                f"{hint + ' ' if hint.startswith('Did') else ''}It has: {format_list(shown, limit=30) or 'nothing'}.\n"
                f"If it is a table of {fields.kind}, use `rename`, or `header` if it has no line of names.",
            )
    return found


def header_scores(rows: Sequence[Sequence[str]], wanted: ReadSpec) -> list[int]:
    """How many cells of each row name a wanted field."""
    names = [name for field in wanted.fields.schema.names for name in _spellings(field, wanted)]
    known = {*map(_bare, [*names, *wanted.hints.rename])}
    return [len(known.intersection(_bare(cell[:MAX_NAME_LENGTH]) for cell in cells)) for cells in rows]


def _spellings(field: str, wanted: ReadSpec) -> list[str]:
    return [field, *wanted.fields.aliases.get(field, [])]


@lru_cache(maxsize=4096)
def _bare(name: str) -> str:
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name[:MAX_NAME_LENGTH]).lower())
