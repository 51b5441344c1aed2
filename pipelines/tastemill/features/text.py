"""Text preparation for lyrics and posts: cleaning, tokenising, language detection, stop words, lemmas and stems.

Each function handles many texts at once. `texts` is an Arrow array of strings, and `words` an Arrow array with a list
of words for each text. Work on a word is done once for each distinct word, however often the word occurs.
"""

from __future__ import annotations

import html
import threading
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tastemill.learn.arrays import Bools, Ints

ENGLISH = "English"
FRENCH = "French"
OTHER = "other"
ISO_CODES = {ENGLISH: "en", FRENCH: "fr"}

# Negations and words of feeling are not stop words here, because the studies depend on them.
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
URL_PARTS = "http https www com org net html htm php amp utm jpg png gif"  # dropped along with the stop words

# These words are frequent in English and rare in related languages. A text with enough of them is taken as English.
ENGLISH_MARKERS = "the and you that this with have it they what would just your my but not are is".split()
MIN_ENGLISH_MARKERS = 2
MAX_WORDS_PER_MARKER = 12
DETECTION_LENGTH = 400  # the language detector reads this many characters from the start of a text

MAX_TEXT_LENGTH = 40_000  # in characters: Reddit's limit for a post
MAX_CACHED_STEMS = 2**18

# Regular expressions, in the RE2 syntax that Arrow uses.
# A wrong encoding turns an apostrophe into "?" or into the replacement character U+FFFD.
MAYBE_LOST_APOSTROPHE = r"[?\x{fffd}]\pL"
LOST_APOSTROPHES = [
    r"(?i)(\pL)[?\x{fffd}]((?:s|t|d|m|re|ve|ll)\b)",  # English contractions: it?s
    r"(?i)((?:^|\PL)(?:[cdjlmnst]|\pL*qu|aujourd))[?\x{fffd}](\pL)",  # French elisions: l?été
]
CURLY_APOSTROPHE = "\u2019"
COMBINING_ACCENT = r"[\x{300}-\x{36f}]"
USER_MENTION = r"(?i)(\bu/|/user/|\br/u_)[\w\\-]+"
WORD_SEPARATOR = r"[^\pL\pN\pM\p{Sc}\p{So}]+"  # anything but letters, digits, accents, currency signs and symbols
ONE_CHARACTER_WORD = r"([\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Sc}\p{So}])"  # scripts without spaces, and symbols

_LOADING_LOCK = threading.Lock()  # keeps several threads from loading the same language data at once


def repair_text(texts: pa.Array) -> pa.Array:
    """Undo HTML escapes, restore apostrophes that became question marks, and straighten curly apostrophes."""
    texts = _change_matching(texts, "&", _unescape_html)
    for pattern in LOST_APOSTROPHES:
        restore = partial(pc.replace_substring_regex, pattern=pattern, replacement=r"\1'\2")
        texts = _change_matching(texts, MAYBE_LOST_APOSTROPHE, restore)
    straighten = partial(pc.replace_substring, pattern=CURLY_APOSTROPHE, replacement="'")
    return _change_matching(texts, CURLY_APOSTROPHE, straighten)


def normalise_text(texts: pa.Array) -> pa.Array:
    """Truncate each text, compose its accents, remove mentions of Reddit users, and collapse its whitespace.

    A null becomes an empty text.
    """
    texts = pc.utf8_slice_codeunits(texts.fill_null(""), 0, MAX_TEXT_LENGTH)
    texts = _change_matching(texts, COMBINING_ACCENT, partial(pc.utf8_normalize, form="NFC"))
    remove_mentions = partial(pc.replace_substring_regex, pattern=USER_MENTION, replacement=" ")
    texts = _change_matching(texts, "/", remove_mentions)
    return pc.binary_join(pc.utf8_split_whitespace(pc.utf8_trim_whitespace(texts)), " ")


def split_words(texts: pa.Array) -> pa.ListArray:
    """Split each text into lower-case words, without punctuation."""

    def separate_words(tokens: pa.Array) -> pa.Array:
        spaced = pc.replace_substring_regex(pc.utf8_lower(tokens), WORD_SEPARATOR, " ")
        return pc.replace_substring_regex(spaced, ONE_CHARACTER_WORD, r" \1 ")

    return map_words(split_on_spaces(texts), separate_words)


def split_on_spaces(texts: pa.Array) -> pa.ListArray:
    """Split each text at ASCII whitespace, as `str.split` would. A null gives an empty list."""
    words = pc.ascii_split_whitespace(texts.fill_null(""))
    # Arrow gives an empty word for an empty text, and for whitespace at either end.
    is_not_empty = np.asarray(pc.binary_length(words.flatten())) > 0
    return _filter_words(words, is_not_empty)


def map_words(words: pa.ListArray, replace: Callable[[pa.Array], pa.Array]) -> pa.ListArray:
    """Replace each word by any number of words.

    `replace` gets an array of the distinct words, and returns a string for each: its replacements separated by spaces,
    or an empty string to drop the word.
    """
    encoded = words.flatten().dictionary_encode()
    replacements_of_distinct = split_on_spaces(replace(encoded.dictionary))
    replacements = replacements_of_distinct.take(encoded.indices)
    # A text starts where the replacements of its first word start.
    text_offsets = replacements.offsets.take(list_offsets(words))
    return pa.ListArray.from_arrays(text_offsets, replacements.flatten())


def list_offsets(lists: pa.ListArray) -> Ints:
    """Return where each list starts in `lists.flatten()`, followed by where the last one ends."""
    offsets = lists.offsets.to_numpy()
    return np.asarray(offsets - offsets[0])  # those of a sliced array do not start at 0


def detect_languages(texts: pa.Array, words: pa.ListArray) -> pa.Array:
    """Label each text ENGLISH, FRENCH or OTHER, given its words from `split_words`. A text without words is OTHER."""
    word_counts = np.diff(list_offsets(words))
    has_words = word_counts > 0
    languages = np.where(has_words, ENGLISH, OTHER).astype(object)

    # py3langid goes through a text byte by byte in Python, so it gets only the texts that are not clearly English.
    is_marker = np.asarray(pc.is_in(words.flatten(), pa.array(ENGLISH_MARKERS)))
    text_of_word = np.repeat(np.arange(len(words)), word_counts)
    marker_counts = np.bincount(text_of_word, weights=is_marker, minlength=len(words))
    markers_needed = np.maximum(MIN_ENGLISH_MARKERS, word_counts / MAX_WORDS_PER_MARKER)
    unclear = np.flatnonzero(has_words & (marker_counts < markers_needed))
    if len(unclear):
        languages[unclear] = _run_language_detector(texts.take(unclear))
    return pa.array(languages, pa.string())


def reduce_words(
    words: pa.ListArray, language: str, drop_stop_words: bool, root: Callable[[str], str] | None
) -> pa.Array:
    """Drop stop words, replace the other words by their roots, and join the words of each text with spaces.

    `root` comes from `lemmatiser` or `porter_stemmer`. With None, the words keep their form.
    """
    stop_words: set[str] = set()
    if drop_stop_words:
        stop_words = {*STOP_WORDS[language].split(), *URL_PARTS.split()}

    def reduce_word(word: str) -> str:
        if word in stop_words:
            return ""
        return root(word) if root else word

    def reduce_each(distinct_words: pa.Array) -> pa.Array:
        return pa.array(map(reduce_word, distinct_words.to_pylist()), pa.string())

    return pc.binary_join(map_words(words, reduce_each), " ")


def lemmatiser(language: str) -> Callable[[str], str] | None:
    """Return a function from a word to its lower-case lemma, or None if the language is neither English nor French."""
    import simplemma

    code = ISO_CODES.get(language)
    if code is None:
        return None
    with _LOADING_LOCK:
        simplemma.lemmatize("loads", code)  # the first call loads the language's dictionary
    return lambda word: simplemma.lemmatize(word, code).lower()


@cache
def porter_stemmer() -> Callable[[str], str]:
    """Return a function from an English word to its Porter stem.

    Stemming in Python is slow, so all callers and threads share one function, which caches the stems.
    """
    # `snowballstemmer.stemmer` would switch to PyStemmer where that is installed, and results must not depend on it.
    from snowballstemmer.porter_stemmer import PorterStemmer

    @lru_cache(MAX_CACHED_STEMS)
    def stem(word: str) -> str:
        stemmer = PorterStemmer()  # it holds the word that it works on, so threads cannot share one
        return str(stemmer.stemWord(word))

    return stem


def _change_matching(texts: pa.Array, pattern: str, change: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """Apply `change` only to the texts that match `pattern`. Searching is much quicker than replacing."""
    matches = pc.match_substring_regex(texts, pattern).fill_null(False)
    if not matches.true_count:
        return texts
    return pc.replace_with_mask(texts, matches, change(texts.filter(matches)))


def _unescape_html(texts: pa.Array) -> pa.Array:
    """Unescape twice, because some texts were escaped twice."""
    return pa.array(html.unescape(html.unescape(text)) for text in texts.to_pylist())


def _filter_words(words: pa.ListArray, keep: Bools) -> pa.ListArray:
    """Drop words from their lists. `keep` has a value for each word of `words.flatten()`."""
    if keep.all():
        return words
    kept_before = np.concatenate([[0], keep.cumsum()])
    offsets = kept_before[list_offsets(words)]
    return pa.ListArray.from_arrays(offsets.astype(np.int32), words.flatten().filter(keep))


def _run_language_detector(texts: pa.Array) -> list[str]:
    """Return the language that py3langid finds at the start of each text."""
    with _LOADING_LOCK:
        detector = _load_language_detector()
    language_of_code = {code: language for language, code in ISO_CODES.items()}
    languages = []
    for beginning in pc.utf8_slice_codeunits(texts, 0, DETECTION_LENGTH).to_pylist():
        code, _score = detector.classify(beginning)
        languages.append(language_of_code.get(code, OTHER))
    return languages


@cache
def _load_language_detector() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE)
