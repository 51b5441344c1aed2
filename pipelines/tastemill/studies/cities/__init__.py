"""The city study: which community is a post from?

It classifies Reddit posts or comments by subreddit, from their text alone. The published study told the subreddits of
four cities apart, but any labels will do. Posts of one thread, and posts with the same text, stay within one fold.

    options.py       the job's options
    dataset.py       plans the steps from the input to blocks of examples
    selection.py     filters, samples and groups the posts
    features.py      prepares their text
    models.py        lists the models, whose own classes are in estimators.py and nbsvm.py (with ngrams.py)
    inference.py     predicts for new posts
    figures.py       adds the study's figures to the report, without the names that author_names.py removes

docs/cities.md describes the method and its results.
"""

from __future__ import annotations

from tastemill.learn.study import Study
from tastemill.studies.cities.dataset import plan_experiment
from tastemill.studies.cities.figures import plan_figures
from tastemill.studies.cities.inference import INFERENCE
from tastemill.studies.cities.models import list_models, user_model
from tastemill.studies.cities.options import CityOptions

STUDY = Study(
    question="Which community is a post from?",
    options=CityOptions,
    inputs={"posts": "posts", "comments": "comments"},
    main_inputs=["posts", "comments"],
    experiment=plan_experiment,
    models=list_models,
    inference=INFERENCE,
    figures=plan_figures,
    user_model=user_model,
)
