"""The four published models in plain scikit-learn: `sklearn_cities.py CSV`.

It has Tastemill's stop words, grids and inner split. The text is prepared once, and the folds run side by side.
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

GRIDS = {
    "bernoulli_nb": (BernoulliNB(), {"alpha": [0.03, 0.1, 0.3, 1]}),
    "logistic": (LogisticRegression(max_iter=1000), {"C": [0.3, 1, 3, 10]}),
    "linear_svm": (LinearSVC(), {"C": [0.03, 0.1, 0.3, 1]}),
    "sgd_huber": (SGDClassifier("modified_huber", random_state=0), {"alpha": [3e-3, 1e-3, 1e-4, 1e-5]}),
}
stop_words = {"en": set(STOP_WORDS[ENGLISH].split()), "fr": set(STOP_WORDS[FRENCH].split())}
lemma = functools.cache(simplemma.lemmatize)
py3langid.set_languages(["en", "fr"])


def prepare(text):
    language, words = py3langid.classify(text)[0], re.findall(r"\w+", html.unescape(text).lower())
    return " ".join(lemma(word, language) for word in words if word not in stop_words[language])


posts = pd.read_csv(sys.argv[1])
texts, y = posts["body"].map(prepare).to_numpy(), posts["subreddit"].factorize()[0]
inner, outer = StratifiedShuffleSplit(1, test_size=1 / 3, random_state=0), GroupKFold(10, shuffle=True, random_state=0)
results = {}
for name, search in GRIDS.items():
    # With the search inside the pipeline, a fold's words are counted once for its whole grid.
    pipeline = make_pipeline(TfidfVectorizer(min_df=2, sublinear_tf=True), GridSearchCV(*search, cv=inner))
    results[name] = cross_val_score(pipeline, texts, y, groups=posts["link_id"], cv=outer, n_jobs=-1).mean()
print(json.dumps(results))
