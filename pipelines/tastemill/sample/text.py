"""Meaningless text that compresses about as well as real comments do."""

from __future__ import annotations

import json
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

FREQUENT_WORDS = """the to a I and of you is that it in for was but on be have with not are this they just
if like my as so or your at can it's he would don't what about all people get do an out up more one from me think
there no because when I'm will some how than them really we good by has know their time much only even make""".split()
ONSETS = "b c d f g h l m n p r s t v w br ch cl pr sh st th tr".split()
RIMES = "a e i o u an ar ay ea ed en er es ic in ing it ly on or ou ow".split()
ENDINGS = {" ": 0.872, ". ": 0.05, ", ": 0.045, "? ": 0.008, ".\n\n": 0.016, '" ': 0.005}
ENDINGS |= {" &gt; ": 0.002, "\u2019s ": 0.0015, " \U0001f3b8 ": 0.0005}
VOCABULARY = 60_000
PHRASES = 1 << 16
WORDS_PER_PHRASE = 2
MEAN_LENGTH = 185  # of comments that are not "[deleted]", which bring the mean to 174
LENGTH_SPREAD = 1.05


@cache
def phrase_book(escaped: bool) -> pa.StringArray:
    """Short runs of Zipf-distributed words, as they are or as they stand inside a JSON string."""
    rng = np.random.default_rng(0)
    syllables = np.array([onset + rime for onset in ONSETS for rime in RIMES])
    spelled = rng.choice(syllables, (VOCABULARY, 3)).tolist()
    words = FREQUENT_WORDS + ["".join(word[: 2 + (rank > 9000)]) for rank, word in enumerate(spelled)]
    weights = 1 / (np.arange(len(words)) + 2.7) ** 1.12
    shape = (PHRASES, WORDS_PER_PHRASE)
    chosen = rng.choice(np.array(words), shape, p=weights / weights.sum())
    endings = rng.choice(np.array(list(ENDINGS)), shape, p=list(ENDINGS.values()))
    phrases = ["".join(phrase) for phrase in np.char.add(chosen, endings).tolist()]
    return pa.array([json.dumps(phrase)[1:-1] for phrase in phrases] if escaped else phrases)


def planted(
    vocabularies: list[list[str]], own: NDArray[np.int64], words: int, loyalty: float, rng: np.random.Generator
) -> pa.StringArray:
    """For each row, words from its `own` vocabulary with the probability `loyalty`, and else from any."""
    shape, size = (len(own), words), len(vocabularies[0])
    source = np.where(rng.random(shape) < loyalty, own[:, None], rng.integers(len(vocabularies), size=shape))
    chosen = pa.array(np.ravel(vocabularies)).take((source * size + rng.integers(size, size=shape)).ravel())
    return pc.binary_join(pa.ListArray.from_arrays(np.arange(len(own) + 1, dtype=np.int32) * words, chosen), " ")


def bodies(rows: int, rng: np.random.Generator, escaped: bool) -> pa.StringArray:
    """Texts of log-normal length. `escaped` changes their spelling, not what they say."""
    phrase_length = phrase_book(False).buffers()[2].size / PHRASES
    median = MEAN_LENGTH / phrase_length / np.exp(LENGTH_SPREAD**2 / 2)
    phrases = np.rint(rng.lognormal(np.log(median), LENGTH_SPREAD, rows)).clip(1, 900).astype(np.int64)
    bounds = np.concatenate([[0], phrases.cumsum()])
    text = phrase_book(escaped).take(rng.integers(PHRASES, size=bounds[-1], dtype=np.uint16))
    _, offsets, characters = text.buffers()
    starts: NDArray[np.int32] = np.frombuffer(offsets, np.int32)[bounds]
    return pa.StringArray.from_buffers(rows, pa.py_buffer(starts), characters)
