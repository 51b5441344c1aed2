"""From texts to words, for lyrics and posts alike. Each distinct word is looked at once."""

from __future__ import annotations

import html
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tastemill.learn.arrays import Ints

ENGLISH, FRENCH, OTHER = "English", "French", "other"
URL_PARTS = "http https www com org net html htm php amp utm jpg png gif"
# Negations and words of feeling stay: they are what the studies are about.
STOP_WORDS = {
    ENGLISH: """a about after again all also am an and any are as at be because been before being both but by can could
        d did do does doing during each for from had has have having he her here hers herself him himself his how i if
        in into is it its itself just ll m me more most my myself of on once only or other our ours out over own re s
        same she should so some such t than that the their theirs them then there these they this those through to too
        until up us ve very was we were what when where which while who whom why will with would you your yours""",
    FRENCH: """à a ai ainsi alors après as au aussi aux avais avait avant avec avez avoir avons c ça car ce cela celle
        celui ces cet cette chez comme d dans de des donc dont du elle elles en entre es est et étaient étais était été
        êtes être eu eux fait il ils j je l la le les leur leurs lui m ma mais me même mes moi mon n ne nos notre nous
        on ont ou où par parce pour puis qu quand que quel quelle qui quoi s sa se ses si son sont sous suis sur t ta te
        tes toi ton tous tout toute très tu un une vos votre vous y""",
    OTHER: "",
}
# Words that are frequent in English and rare in its neighbours.
ONLY_ENGLISH = "the and you that this with have it they what would just your my but not are is".split()
LOST_APOSTROPHES = [
    r"(?i)(\pL)[?\x{fffd}]((?:s|t|d|m|re|ve|ll)\b)",
    r"(?i)((?:^|\PL)(?:[cdjlmnst]|\pL*qu|aujourd))[?\x{fffd}](\pL)",
]
MENTION = r"(?i)(\bu/|/user/|\br/u_)[\w\\-]+"
# Scripts without spaces, and symbols, count a word for each character.
SINGLE_SIGNS = r"([\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Sc}\p{So}])"
MAX_TEXT_LENGTH = 40_000  # characters: Reddit's limit for a post

_loading = threading.Lock()


def repair_text(texts: pa.Array) -> pa.Array:
    """Without HTML escapes, some of which were applied twice, and with the apostrophes that became question marks."""
    texts = _where(texts, "&", lambda some: pa.array(html.unescape(html.unescape(text)) for text in some.to_pylist()))
    for pattern in LOST_APOSTROPHES:
        texts = _where(texts, r"[?\x{fffd}]\pL", lambda some: pc.replace_substring_regex(some, pattern, r"\1'\2"))  # noqa: B023
    return _where(texts, "\u2019", lambda some: pc.replace_substring(some, "\u2019", "'"))


def normalise_text(texts: pa.Array) -> pa.Array:
    """With single spaces and composed accents, and without the names of users."""
    texts = pc.utf8_slice_codeunits(texts.fill_null(""), 0, MAX_TEXT_LENGTH)
    texts = _where(texts, r"[\x{300}-\x{36f}]", lambda some: pc.utf8_normalize(some, "NFC"))
    texts = _where(texts, "/", lambda some: pc.replace_substring_regex(some, MENTION, " "))
    return pc.binary_join(pc.utf8_split_whitespace(pc.utf8_trim_whitespace(texts)), " ")


def split_words(texts: pa.Array) -> pa.ListArray:
    """In lower case, without punctuation."""

    def split(chunks: pa.Array) -> pa.Array:
        spaced = pc.replace_substring_regex(pc.utf8_lower(chunks), r"[^\pL\pN\pM\p{Sc}\p{So}]+", " ")
        return pc.replace_substring_regex(spaced, SINGLE_SIGNS, r" \1 ")

    return map_words(split_on_spaces(texts), split)


def split_on_spaces(texts: pa.Array) -> pa.ListArray:
    lists = pc.ascii_split_whitespace(texts.fill_null(""))
    return _keeping(lists, np.asarray(pc.binary_length(lists.flatten())) > 0)


def map_words(words: pa.ListArray, rewrite: Callable[[pa.Array], pa.Array]) -> pa.ListArray:
    """`rewrite` gets each distinct word once, and gives for it any number of words, with spaces between."""
    encoded = words.flatten().dictionary_encode()
    replacements = split_on_spaces(rewrite(encoded.dictionary)).take(encoded.indices)
    return pa.ListArray.from_arrays(replacements.offsets.take(list_offsets(words)), replacements.flatten())


def detect_languages(texts: pa.Array, words: pa.ListArray) -> pa.Array:
    """py3langid goes through a text byte by byte in Python, so it gets only those that are not plainly English."""
    sizes = np.diff(list_offsets(words))
    telltale = np.asarray(pc.is_in(words.flatten(), pa.array(ONLY_ENGLISH)))
    english = np.bincount(np.repeat(np.arange(len(words)), sizes), telltale, len(words))
    found = np.where(sizes > 0, ENGLISH, OTHER).astype(object)
    if len(unclear := np.flatnonzero((sizes > 0) & (english < np.maximum(2, sizes / 12)))):
        with _loading:
            identifier = _identifier()
        starts = pc.utf8_slice_codeunits(texts.take(unclear), 0, 400).to_pylist()
        found[unclear] = [{"en": ENGLISH, "fr": FRENCH}.get(identifier.classify(text)[0], OTHER) for text in starts]
    return pa.array(found, pa.string())


def reduce_words(
    words: pa.ListArray, language: str, drop_stop_words: bool, root: Callable[[str], str] | None
) -> pa.Array:
    """Each text as its remaining words, each at its `root`, with spaces between."""
    dropped = {*STOP_WORDS[language].split(), *URL_PARTS.split()} if drop_stop_words else set()

    def reduce(distinct: pa.Array) -> pa.Array:
        kept = ("" if word in dropped else root(word) if root else word for word in distinct.to_pylist())
        return pa.array(kept, pa.string())

    return pc.binary_join(map_words(words, reduce), " ")


def lemmatiser(language: str) -> Callable[[str], str] | None:
    import simplemma

    code = {ENGLISH: "en", FRENCH: "fr"}.get(language)
    if code is None:
        return None
    with _loading:
        simplemma.lemmatize("loads", code)
    return lambda word: simplemma.lemmatize(word, code).lower()


def porter_stemmer() -> Callable[[str], str]:
    import snowballstemmer  # which uses PyStemmer, the same in C, where that is installed

    stem: Callable[[str], str] = snowballstemmer.stemmer("porter").stemWord
    return stem


def list_offsets(lists: pa.ListArray) -> Ints:
    offsets = lists.offsets.to_numpy()
    return np.asarray(offsets - offsets[0])


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE)


def _keeping(lists: pa.ListArray, kept: Any) -> pa.ListArray:
    if kept.all():
        return lists
    offsets = np.concatenate([[0], kept.cumsum()])[list_offsets(lists)]
    return pa.ListArray.from_arrays(offsets.astype(np.int32), lists.flatten().filter(kept))


def _where(texts: pa.Array, pattern: str, change: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """Finding is much quicker than replacing, and most texts need no change."""
    found = pc.match_substring_regex(texts, pattern).fill_null(False)
    return pc.replace_with_mask(texts, found, change(texts.filter(found))) if found.true_count else texts
