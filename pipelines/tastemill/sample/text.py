"""Generates meaningless text that compresses about as well as real comments do, and words that carry a signal.

For speed, a text is not built word by word. It is a run of phrases, drawn from one fixed list of short phrases.
"""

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

# The other words are invented. A syllable is an onset followed by a rime.
ONSETS = "b c d f g h l m n p r s t v w br ch cl pr sh st th tr".split()
RIMES = "a e i o u an ar ay ea ed en er es ic in ing it ly on or ou ow".split()
INVENTED_WORDS = 60_000
MAX_SHORT_WORD_RANK = 9000  # invented words up to this rank have two syllables, and rarer ones three

# Word frequencies follow the Zipf-Mandelbrot law: 1 / (rank + offset) ** exponent.
ZIPF_OFFSET = 2.7
ZIPF_EXPONENT = 1.12

# What follows a word, and its probability. Some of these need an escape in JSON or quotes in CSV.
SEPARATORS = {
    " ": 0.872,
    ". ": 0.05,
    ", ": 0.045,
    "? ": 0.008,
    ".\n\n": 0.016,
    '" ': 0.005,
    " &gt; ": 0.002,
    "\u2019s ": 0.0015,
    " \U0001f3b8 ": 0.0005,
}

PHRASES = 1 << 16  # as many as a uint16 can index
WORDS_PER_PHRASE = 2
MAX_PHRASES_PER_TEXT = 900
MEAN_LENGTH = 185  # in bytes. The "[deleted]" comments of a dump bring its mean down to the real 174.
LENGTH_SIGMA = 1.05  # of the log-normal distribution of lengths


def random_texts(rows: int, rng: np.random.Generator, json_escaped: bool = False) -> pa.StringArray:
    """Draw texts of log-normal length. With `json_escaped`, the same texts come escaped for a JSON string."""
    *_, all_phrase_bytes = _phrases(json_escaped=False).buffers()
    mean_phrase_length = all_phrase_bytes.size / PHRASES
    median_phrases = MEAN_LENGTH / mean_phrase_length / np.exp(LENGTH_SIGMA**2 / 2)
    phrase_counts = np.rint(rng.lognormal(np.log(median_phrases), LENGTH_SIGMA, rows))
    phrase_counts = phrase_counts.clip(1, MAX_PHRASES_PER_TEXT).astype(np.int64)

    text_bounds = np.concatenate([[0], phrase_counts.cumsum()])
    chosen = rng.integers(PHRASES, size=text_bounds[-1], dtype=np.uint16)
    phrases = _phrases(json_escaped=json_escaped).take(chosen)

    # The phrases lie end to end in one buffer, so dropping the offsets inside each text joins them without a copy.
    _, phrase_offsets, characters = phrases.buffers()
    text_offsets: NDArray[np.int32] = np.frombuffer(phrase_offsets, np.int32)[text_bounds]
    return pa.StringArray.from_buffers(rows, pa.py_buffer(text_offsets), characters)


def class_words(
    vocabularies: list[list[str]], labels: NDArray[np.int64], rng: np.random.Generator, *, words: int, signal: float
) -> pa.StringArray:
    """Draw a text of `words` words for each label, as evidence of its class.

    There is a vocabulary for each class, and all are of one size. With the probability `signal`, a word comes from the
    vocabulary of the row's own class. Otherwise it comes from that of any class.
    """
    shape = (len(labels), words)
    from_own_class = rng.random(shape) < signal
    any_class = rng.integers(len(vocabularies), size=shape)
    word_class = np.where(from_own_class, labels[:, None], any_class)

    vocabulary_size = len(vocabularies[0])
    word_index = word_class * vocabulary_size + rng.integers(vocabulary_size, size=shape)
    chosen = pa.array(np.ravel(vocabularies)).take(word_index.ravel())

    row_offsets = np.arange(len(labels) + 1, dtype=np.int32) * words
    return pc.binary_join(pa.ListArray.from_arrays(row_offsets, chosen), " ")


@cache
def _phrases(*, json_escaped: bool) -> pa.StringArray:
    """Return the list of phrases, which is the same for every seed."""
    rng = np.random.default_rng(0)
    words = FREQUENT_WORDS + _invent_words(rng)
    weights = 1 / (np.arange(len(words)) + ZIPF_OFFSET) ** ZIPF_EXPONENT

    shape = (PHRASES, WORDS_PER_PHRASE)
    chosen = rng.choice(np.array(words), shape, p=weights / weights.sum())
    separators = rng.choice(np.array(list(SEPARATORS)), shape, p=list(SEPARATORS.values()))
    phrases = ["".join(pieces) for pieces in np.char.add(chosen, separators).tolist()]
    if json_escaped:
        phrases = [json.dumps(phrase)[1:-1] for phrase in phrases]  # without the enclosing quotes
    return pa.array(phrases)


def _invent_words(rng: np.random.Generator) -> list[str]:
    all_syllables = np.array([onset + rime for onset in ONSETS for rime in RIMES])
    words = []
    for rank, syllables in enumerate(rng.choice(all_syllables, (INVENTED_WORDS, 3)).tolist()):
        length = 2 if rank <= MAX_SHORT_WORD_RANK else 3
        words.append("".join(syllables[:length]))
    return words
