"""The figures of the city study."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import msgspec
import numpy as np
import pyarrow as pa

from tastemill.engine.step import Step, step
from tastemill.features.discriminative import discriminative_words
from tastemill.features.text import ENGLISH, FRENCH, OTHER, split_words
from tastemill.figures import Figure, Heatmap, to_columns
from tastemill.learn.examples import DatasetMetadata, Examples
from tastemill.learn.experiment import Experiment
from tastemill.learn.frame_blocks import FRAME_EXAMPLES
from tastemill.learn.metrics import accuracy
from tastemill.learn.model import Model
from tastemill.learn.predictions import Predictions
from tastemill.learn.scores import Evaluation, Scoring
from tastemill.learn.splits import GroupKFold
from tastemill.learn.study import FigureStep, Results, figure_step
from tastemill.studies.cities.author_names import without_names
from tastemill.studies.cities.dataset import GROUPS, plan_corpus, trial_examples
from tastemill.studies.cities.features import prepared_words
from tastemill.studies.cities.models import fit_on_first, linear_svm
from tastemill.studies.cities.options import CityOptions, Text

TELLING_BLOCKS = 4
TRIAL_MODEL = Model(
    "linear_svm",
    linear_svm,
    {"grid": [0.3], "thresholds": False},
    fit=fit_on_first,
    fit_params={"max_posts": 10**6, "tuned": True},
)
TRIAL_FOLDS = 5


def figures(results: Results[CityOptions]) -> list[FigureStep]:
    options, examples = results.options, results.experiment.examples
    corpus, steps = plan_corpus(results.inputs, options), msgspec.structs.asdict(options.text)

    def trial(text: Text) -> Step[Evaluation]:
        posts = step("trial_examples", trial_examples, corpus.trial, corpus.chosen, text, stored_as=FRAME_EXAMPLES)
        experiment = Experiment(
            posts, GroupKFold(min(options.folds, TRIAL_FOLDS), GROUPS), Scoring({"accuracy": accuracy}), options.seed
        )
        return TRIAL_MODEL.plan(experiment).evaluation

    flipped = [trial(Text(**{**steps, name: not used})) for name, used in steps.items()]
    folds = (learning.predictions[: results.experiment.splitter.folds] for learning in results.models.values())
    return [
        figure_step(
            "confusions",
            confusions,
            list(results.models),
            results.experiment.metadata,
            *folds,
        ),
        figure_step("posts_by_language", posts_by_language, examples),
        figure_step("words_of_each_class", words_of_each_class, examples, corpus.authors, options.text),
        figure_step("worth_of_steps", worth_of_steps, options.text, trial(options.text), flipped),
    ]


def confusions(names: list[str], metadata: DatasetMetadata, *by_model: Sequence[Predictions]) -> list[Figure]:
    classes = metadata.classes
    rows = []
    for name, folds in zip(names, by_model, strict=True):
        cells = np.zeros((len(classes), len(classes)), int)
        for fold in folds:
            np.add.at(cells, (fold.outcome.y, fold.outcome.prediction), 1)
        rows += [(name, classes[truth], classes[said], posts) for (truth, said), posts in np.ndenumerate(cells)]
    return [
        Figure(
            "confusion",
            "Confusion matrices",
            "Held-out posts, by the class that they are from and the one that the model gave them.",
            to_columns(["model", "true class", "predicted class", "posts"], rows),
            Heatmap("true class", "predicted class", "posts", "model"),
        )
    ]


def posts_by_language(examples: Examples) -> list[Figure]:
    classes, languages = examples.metadata.classes, [ENGLISH, FRENCH, OTHER]
    counts: Counter[tuple[int, str]] = Counter()
    for block in examples.blocks:
        counts.update(block.X.groupby([block.y, "language"]).size().to_dict())
    rows = ((name, *(counts[label, language] for language in languages)) for label, name in enumerate(classes))
    caption = "As detected. A very short post often counts as other, and is then neither lemmatised nor thinned."
    return [Figure("languages", "Posts by class and language", caption, to_columns(["class", *languages], rows))]


def words_of_each_class(examples: Examples, authors: Sequence[pa.Table], steps: Text) -> list[Figure]:
    words, labels = [], []
    for posts in examples.blocks[:TELLING_BLOCKS]:
        text, language = (pa.array(posts.X[name].tolist(), pa.string()) for name in ("text", "language"))
        words.append(prepared_words(split_words(without_names(text, authors)), language, steps))
        labels.append(posts.y)
    return [discriminative_words(pa.concat_arrays(words), np.concatenate(labels), examples.metadata.classes, "post")]


def worth_of_steps(text: Text, own: Evaluation, flipped: Sequence[Evaluation]) -> list[Figure]:
    rows = []
    for (name, used), other in zip(msgspec.structs.asdict(text).items(), flipped, strict=True):
        on, off = (own, other) if used else (other, own)
        rows.append(
            (
                name,
                "yes" if used else "no",
                *np.round([on.headline().value, off.headline().value, *on.difference_from(off)], 4),
            )
        )
    return [
        Figure(
            "text_steps",
            "What each step of the text's preparation is worth",
            "The accuracy of a linear SVM with one step switched and the others as in the job, on a sample with up to "
            "6,000 posts. The 95% interval is of the paired difference.",
            to_columns(["step", "used", "with it", "without it", "worth", "low", "high"], rows),
        )
    ]
