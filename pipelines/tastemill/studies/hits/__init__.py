"""The hit study: how much is a song like known hits?

The input `hits` holds songs that are known to be hits. The optional input `catalogue` holds songs that are not known to
be hits. They are unlabelled, not negative, since some of them may be hits too. With a catalogue, a model learns to
rank hits above it. Without one, a song is scored by its distance to the nearest hit.
"""

from tastemill.learn.study import Study
from tastemill.studies.hits.dataset import plan_experiment
from tastemill.studies.hits.figures import plan_figures
from tastemill.studies.hits.inference import INFERENCE
from tastemill.studies.hits.models import baseline, models, user_model
from tastemill.studies.hits.options import HitOptions

STUDY = Study(
    question="How much is a song like known hits?",
    options=HitOptions,
    inputs={"hits": "songs", "catalogue": "songs"},
    main_inputs=["hits"],
    experiment=plan_experiment,
    models=models,
    inference=INFERENCE,
    figures=plan_figures,
    baseline=baseline,
    user_model=user_model,
)
