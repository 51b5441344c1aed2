"""Porter stemming, which is done in pure Python."""

from unittest import mock

import pyarrow as pa
from snowballstemmer.porter_stemmer import PorterStemmer

from tastemill.features.text import ENGLISH, porter_stemmer, reduce_words, split_words


def stem(*texts):
    words = split_words(pa.array(texts))
    return reduce_words(words, ENGLISH, drop_stop_words=True, root=porter_stemmer()).to_pylist()


def test_words_are_reduced_to_their_porter_stems():
    # The later Snowball stemmer for English gives "generous" and "die".
    assert stem("The ponies were dancing generously", "dying") == ["poni danc gener", "dy"]


def test_the_python_stemmer_gets_each_distinct_word_once_across_calls():
    porter_stemmer().cache_clear()

    with mock.patch.object(PorterStemmer, "stemWord", autospec=True, side_effect=PorterStemmer.stemWord) as stem_word:
        stem("singing songs", "Singing")
        stem("songs ended")

    assert [call.args[1] for call in stem_word.call_args_list] == ["singing", "songs", "ended"]
