"""The fan study: can a person's taste be told from the other subreddits that they comment in?

A job names *groups* of subreddits, such as hip hop and rock. A *fan* is an author who comments in exactly one group.
The models predict that group from the fan's comment counts in the most popular other subreddits.

The data passes through these modules, whose steps `dataset.py` plans:

    counting.py         counts comments by author and subreddit
    activity_index.py   adds up each month's counts, for quick look-ups by author or by subreddit
    membership.py       finds the fans of each group
    features.py         builds the matrix of fans by subreddits

The first two do not depend on the job's options, so later jobs on the same sources reuse their results.
"""

from tastemill.learn.study import Study
from tastemill.studies.fans.dataset import plan_experiment
from tastemill.studies.fans.figures import plan_figures
from tastemill.studies.fans.inference import INFERENCE
from tastemill.studies.fans.models import list_models
from tastemill.studies.fans.options import FanOptions

STUDY = Study(
    question="Can a person's taste be told from the other subreddits that they comment in?",
    options=FanOptions,
    inputs={"comments": "comments", "activity": "activity"},
    main_inputs=["comments", "activity"],
    experiment=plan_experiment,
    models=list_models,
    figures=plan_figures,
    inference=INFERENCE,
)
