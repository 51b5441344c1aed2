"""The valence study: does a song sound positive, going by its other audio features and its lyrics?

Valence is Spotify's measure, from 0 to 1, of how positive a song sounds. A song is labelled positive if its valence
reaches a threshold. The input `songs` holds the audio features. The optional input `lyrics` is matched to the songs by
artist and title, so usually only some songs have lyrics.
"""

from tastemill.learn.study import Study
from tastemill.studies.valence.dataset import plan_experiment
from tastemill.studies.valence.figures import plan_figures
from tastemill.studies.valence.inference import INFERENCE
from tastemill.studies.valence.models import models, user_model
from tastemill.studies.valence.options import ValenceOptions

STUDY = Study(
    question="Does a song sound positive, going by its other audio features and its lyrics?",
    options=ValenceOptions,
    inputs={"songs": "songs", "lyrics": "lyrics"},
    main_inputs=["songs"],
    experiment=plan_experiment,
    models=models,
    inference=INFERENCE,
    figures=plan_figures,
    user_model=user_model,
)
