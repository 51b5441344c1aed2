"""Songs as the valence and hit studies both need them: read in order, and each once."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tastemill.errors import InputError, format_list
from tastemill.features.song_names import main_artist, match_keys, simplified
from tastemill.ingest.kinds.in_order import REJECT_REASON
from tastemill.ingest.kinds.songs import AUDIO, SONGS
from tastemill.lake.scans import PartFile
from tastemill.lake.sources import Source
from tastemill.learn.examples import Count

if TYPE_CHECKING:
    import pandas as pd

CATEGORIES = ["key", "mode", "time_signature", "genre"]
# A song may lack these, and keep its place.
OPTIONAL = [*CATEGORIES, "lyrics"]
SILENCE = -60
IDENTIFYING_FEATURES = 6  # songs that agree in so many are one recording, whatever their names
MATCHING_TITLES = 0.98  # of two files that match by position


@dataclass(frozen=True)
class SongFile:
    """One file of songs, in its order."""

    parts: tuple[PartFile, ...]
    sizes: tuple[int, ...]
    filled: tuple[str, ...]  # the columns that hold anything
    file: str = field(compare=False)
    names: SongFile | None = None  # a second file, with the artist of each row

    def cache_key(self) -> dict[str, Any]:
        """Identify the rows, whatever the file is called."""
        return {"parts": self.parts, "names": self.names}

    @property
    def has_audio(self) -> bool:
        return bool(set(self.filled) & set(AUDIO))

    def read(self, number: int) -> pa.Table:
        rows = self._part(number)
        if not self.names:
            return rows
        names = self.names._rows(sum(self.sizes[:number]), len(rows))
        same = pc.mean(pc.equal(simplified(rows["title"]), simplified(names["title"]))).as_py()
        if same < MATCHING_TITLES and len(rows) - len(rows) * same > 2:
            raise InputError(
                f"{self.file} has no artists, and those in {self.names.file} do not match it row by row.\n"
                "The two files match only by position: fetch them again, and sort neither."
            )
        return rows.set_column(0, "artist", names["artist"])

    def _part(self, number: int) -> pa.Table:
        return self.parts[number].folder.read_table(self.parts[number].name)

    def _rows(self, start: int, count: int) -> pa.Table:
        ends = np.cumsum(self.sizes)
        first, last = ends.searchsorted([start, start + count - 1], "right")
        rows = pa.concat_tables(map(self._part, range(first, last + 1)))
        return rows.slice(start - ends[first] + self.sizes[first], count)


def song_files(sources: list[Source]) -> tuple[list[SongFile], list[SongFile]]:
    """The files with audio features, and those with lyrics."""
    sheets = list(_sheets(sources))
    audio = [sheet for sheet in sheets if sheet.has_audio]
    for names in (sheet for sheet in sheets if not sheet.has_audio and "lyrics" not in sheet.filled):
        fitting = [s for s in audio if "artist" not in s.filled and not s.names and sum(s.sizes) == sum(names.sizes)]
        if len(fitting) != 1:
            raise InputError(
                f"{names.file} has no audio feature such as 'energy'.\nLeave it out, or give with it the one table "
                f"of {sum(names.sizes):,} songs without artists whose rows it names."
            )
        own = fitting[0]
        audio[audio.index(own)] = SongFile(own.parts, own.sizes, own.filled, own.file, names)
    return audio, [sheet for sheet in sheets if "lyrics" in sheet.filled]


def shared_columns(sheets: Sequence[SongFile], wanted: Sequence[str]) -> list[str]:
    """Those that most songs' files have."""
    songs = sum(sum(sheet.sizes) for sheet in sheets)
    return [name for name in wanted if 2 * sum(sum(s.sizes) for s in sheets if name in s.filled) > songs]


def lacking_notes(sheets: Sequence[SongFile], needed: Sequence[str]) -> list[str]:
    lacks = ((sheet, [name for name in needed if name not in (*sheet.filled, *OPTIONAL)]) for sheet in sheets)
    return [f"{sheet.file} has no {format_list(names)}, so its songs are left out." for sheet, names in lacks if names]


def faults(rows: pa.Table, needed: Sequence[str]) -> pa.Array:
    """Why each song cannot be used, or null."""
    audio = np.column_stack([rows[name].to_numpy() for name in AUDIO])
    reasons = np.full(len(rows), None, object)
    for name in (name for name in needed if name not in OPTIONAL):
        reasons[np.asarray(rows[name].is_null())] = f"its {name} is empty"
    # Silence is -60 dB, and not 0.
    blank = ~np.nan_to_num(np.where(audio == SILENCE, 0, audio)).any(axis=1)
    reasons[blank] = "its audio features are all zero"
    reasons[np.isnan(audio).all(axis=1)] = "its audio features are empty"
    return pc.coalesce(rows[REJECT_REASON].combine_chunks(), pa.array(reasons, pa.string()))


def distinct_songs(
    sheets: Sequence[SongFile], needed: Sequence[str], subset: str = "all"
) -> tuple[pa.Table, list[Count]]:
    """With the columns `id`, `group` and `match`, in an order that only their contents decide."""
    tables, unusable = [], 0
    for rows in (sheet.read(number) for sheet in sheets for number in range(len(sheet.parts))):
        fault = faults(rows, needed)
        unusable += rows[REJECT_REASON].null_count - fault.null_count
        tables.append(rows.filter(fault.is_null()).drop_columns([REJECT_REASON, "lyrics"]))
    rows = pa.concat_tables(tables)
    sound = pc.binary_join_element_wise(*(rows[name].cast(pa.string()).fill_null("") for name in AUDIO), " ")
    artist, title = main_artist(rows["artist"]), simplified(rows["title"])
    named = pc.and_(pc.not_equal(artist, ""), pc.not_equal(title, ""))
    ids = pc.binary_join_element_wise(artist, title, pc.if_else(named, "", sound), "|")
    keys = {"id": ids, "group": pc.if_else(pc.equal(artist, ""), ids, artist), "sound": sound}
    for name, column in (keys | {"match": pc.if_else(named, match_keys(rows), ids)}).items():
        rows = rows.append_column(name, column)
    songs = _firsts(rows.sort_by([(name, "ascending") for name in ["id", *SONGS.names[2:-2], "artist", "title"]]), "id")
    if sum(rows[name].null_count == 0 for name in AUDIO) >= IDENTIFYING_FEATURES:
        songs = _firsts(songs, "sound")
    counts = {"songs": len(songs), "repeated_songs": len(rows) - len(songs), "songs_without_features": unusable}
    return songs.combine_chunks(), [Count(name, count, subset) for name, count in counts.items()]


def features(rows: pa.Table, names: Sequence[str]) -> pd.DataFrame:
    """Numbers as they are, and categories as text."""
    columns = {
        name: pc.utf8_lower(rows[name].cast(pa.string())).fill_null("") if name in CATEGORIES else rows[name].cast("f8")
        for name in names
    }
    frame: pd.DataFrame = pa.table(columns).to_pandas(use_threads=False)
    return frame


def _firsts(rows: pa.Table, column: str) -> pa.Table:
    codes = rows[column].combine_chunks().dictionary_encode().indices.to_numpy()
    return rows.take(np.unique(codes, return_index=True)[1])


def _sheets(sources: list[Source]) -> Iterator[SongFile]:
    for source in sources:
        for member, group in itertools.groupby(source.metadata.parts, lambda part: part.member):
            parts = list(group)
            yield SongFile(
                tuple(PartFile(source.key, part.name, source.folder) for part in parts),
                tuple(part.rows for part in parts),
                tuple(sorted({column for part in parts for column in part.filled})),
                source.metadata.file + f":{member}" * bool(member),
            )
