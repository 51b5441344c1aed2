"""Cross-validate the city study's four published models in plain scikit-learn, and print their accuracies.

Usage: sklearn_cities.py POSTS_CSV

It has Tastemill's stop words, grids and inner split. The text is prepared once, and the folds run in parallel.
"""

import functools
import html
import json
import re
import sys

import pandas as pd
import py3langid
import simplemma
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.model_selection import GridSearchCV, GroupKFold, StratifiedShuffleSplit, cross_val_score
from sklearn.naive_bayes import BernoulliNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from tastemill.features.text import ENGLISH, FRENCH, STOP_WORDS

# For each model: its classifier and its grid.
MODELS = {
    "bernoulli_nb": (BernoulliNB(), {"alpha": [0.03, 0.1, 0.3, 1]}),
    "logistic": (LogisticRegression(max_iter=1000), {"C": [0.3, 1, 3, 10]}),
    "linear_svm": (LinearSVC(), {"C": [0.03, 0.1, 0.3, 1]}),
    "sgd_huber": (SGDClassifier("modified_huber", random_state=0), {"alpha": [3e-3, 1e-3, 1e-4, 1e-5]}),
}
STOP_WORDS_BY_LANGUAGE = {"en": set(STOP_WORDS[ENGLISH].split()), "fr": set(STOP_WORDS[FRENCH].split())}

_lemmatize = functools.cache(simplemma.lemmatize)


def main(posts_csv: str) -> None:
    """Print a JSON object with each model's mean accuracy over the folds."""
    py3langid.set_languages(list(STOP_WORDS_BY_LANGUAGE))
    posts = pd.read_csv(posts_csv)
    texts = posts["body"].map(_to_lemmas).to_numpy()
    labels, _ = posts["subreddit"].factorize()

    inner_split = StratifiedShuffleSplit(1, test_size=1 / 3, random_state=0)
    folds = GroupKFold(10, shuffle=True, random_state=0)  # a thread's posts stay in one fold
    accuracies = {}
    for name, (classifier, grid) in MODELS.items():
        # With the search inside the pipeline, a fold's words are counted once for its whole grid.
        search = GridSearchCV(classifier, grid, cv=inner_split)
        pipeline = make_pipeline(TfidfVectorizer(min_df=2, sublinear_tf=True), search)
        scores = cross_val_score(pipeline, texts, labels, groups=posts["link_id"], cv=folds, n_jobs=-1)
        accuracies[name] = scores.mean()
    print(json.dumps(accuracies))


def _to_lemmas(text: str) -> str:
    """Drop the stop words of the text's language, and replace each other word by its lemma."""
    language, _ = py3langid.classify(text)
    stop_words = STOP_WORDS_BY_LANGUAGE[language]
    words = re.findall(r"\w+", html.unescape(text).lower())
    return " ".join(_lemmatize(word, language) for word in words if word not in stop_words)


if __name__ == "__main__":
    main(*sys.argv[1:])
