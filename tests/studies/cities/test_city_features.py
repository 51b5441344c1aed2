"""The city study's text preparation and n-grams."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer

from tastemill.studies.cities.features import prepare_features
from tastemill.studies.cities.ngrams import extract_views
from tastemill.studies.cities.options import TextOptions

# The two fixed texts ensure a vocabulary, without which scikit-learn raises an error.
TEXTS = st.lists(st.text("abé北 ", max_size=25), min_size=1, max_size=8).map(lambda texts: [*texts, "a a ab", "b"])


def features_of(body, options):
    (features,) = prepare_features(pa.table({"body": [body]}), options).to_pylist()
    return features


@pytest.mark.parametrize(
    ("body", "words", "language"),
    [
        ("It?s the dogs &amp;amp; you that ran to https://www.bbc.com/news, u/someone", "dog run bbc news", "English"),
        ("Aujourd?hui l?été est arrivé à Montréal et nous mangeons", "aujourd hui arriver montréal manger", "French"),
        ("Die Häuser in dieser Straße sind sehr schön", "die häuser in dieser straße sind sehr schön", "other"),
        ("我爱北京 £5", "我 爱 北 京 £ 5", "other"),
        ("???", "", "other"),
    ],
)
def test_a_post_is_repaired_and_reduced_to_lemmas_in_its_own_language(body, words, language):
    features = features_of(body, TextOptions())

    assert features["words"] == words
    assert features["language"] == language


def test_each_step_of_the_preparation_can_be_switched_off():
    all_off = TextOptions(mend=False, detect_language=False, remove_stop_words=False, lemmatise=False)

    features = features_of("It?s les dogs &amp; cats", all_off)

    assert features == {"text": "It?s les dogs &amp; cats", "words": "it s les dogs amp cats", "language": "English"}


@given(texts=TEXTS)
def test_two_posts_share_as_many_character_ngrams_as_in_scikit_learn(texts):
    ours = extract_views(pd.DataFrame({"text": texts, "words": texts})).character_ngrams
    theirs = CountVectorizer(analyzer="char_wb", ngram_range=(2, 5), binary=True).fit_transform(texts)

    # Our columns are hashed, so only the products of rows can be compared.
    assert np.array_equal((ours @ ours.T).toarray(), (theirs @ theirs.T).toarray())
