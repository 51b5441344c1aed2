"""The word counter agrees with scikit-learn's."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer

from tastemill.features.word_counts import WordCounts

# The two fixed texts ensure a vocabulary, without which scikit-learn raises an error.
TEXTS = st.lists(st.text("abé北 ", max_size=25), min_size=1, max_size=8).map(lambda texts: [*texts, "a a ab", "b"])


@given(training_texts=TEXTS, new_texts=TEXTS)
def test_word_counts_equal_those_of_scikit_learn(training_texts, new_texts):
    ours = WordCounts(max_fraction=0.95)
    theirs = CountVectorizer(analyzer=str.split, max_df=0.95)

    assert np.array_equal(ours.fit_transform(training_texts).toarray(), theirs.fit_transform(training_texts).toarray())
    assert np.array_equal(ours.transform(new_texts).toarray(), theirs.transform(new_texts).toarray())
