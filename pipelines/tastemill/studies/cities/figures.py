"""The figures that the city study adds to a report.

They are confusion matrices, the posts in each language, each class's most discriminative words, and an ablation of
the text preparation, which measures how the accuracy changes when each of its steps is switched.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import msgspec
import numpy as np
import pyarrow as pa

from tastemill.engine.step import Step, step
from tastemill.engine.storage import TABLE
from tastemill.features.discriminative import discriminative_words
from tastemill.features.text import ENGLISH, FRENCH, OTHER, split_words
from tastemill.figures import Figure, Heatmap, to_columns
from tastemill.lake.storage_path import StoragePath
from tastemill.learn.examples import DatasetMetadata, Examples
from tastemill.learn.experiment import Experiment
from tastemill.learn.frame_blocks import FRAME_EXAMPLES
from tastemill.learn.metrics import accuracy
from tastemill.learn.predictions import Predictions
from tastemill.learn.scores import Evaluation, Scoring
from tastemill.learn.splits import GroupKFold
from tastemill.learn.study import FigureStep, Results, figure_step
from tastemill.studies.cities.author_names import find_author_names, remove_author_names
from tastemill.studies.cities.dataset import GROUP_UNIT, SelectionPlan, plan_selection
from tastemill.studies.cities.features import FEATURES, prepare_features, prepare_words, to_block
from tastemill.studies.cities.models import grid_search_model, make_linear_svm
from tastemill.studies.cities.options import CityOptions, TextOptions
from tastemill.studies.cities.selection import ABLATION_POSTS, read_selected

BLOCKS_FOR_WORDS = 4  # the discriminative words come from the first blocks, which are a random sample of the posts
MAX_ABLATION_FOLDS = 5
# A fixed C keeps the ablation quick, and `max_posts` is too high to limit it.
ABLATION_MODEL = grid_search_model("linear_svm", make_linear_svm, grid=[0.3], thresholds=False, max_posts=10**6)


def plan_figures(results: Results[CityOptions]) -> list[FigureStep]:
    """Plan the four figures."""
    selection_plan = plan_selection(results.inputs, results.options)
    return [
        _plan_confusion_matrices(results),
        figure_step("posts_by_language", posts_by_language, results.experiment.examples),
        _plan_words_of_each_class(results, selection_plan),
        _plan_ablation(results.options, selection_plan),
    ]


def _plan_confusion_matrices(results: Results[CityOptions]) -> FigureStep:
    # Only the folds of the first repeat of the cross-validation, so that no post counts twice.
    n_folds = results.experiment.splitter.folds
    folds_by_model = [steps.predictions[:n_folds] for steps in results.models.values()]
    arguments = (list(results.models), results.experiment.metadata, *folds_by_model)
    return figure_step("confusion_matrices", confusion_matrices, *arguments)


def confusion_matrices(
    model_names: list[str], metadata: DatasetMetadata, *folds_by_model: Sequence[Predictions]
) -> list[Figure]:
    """Count each model's held-out posts by their true and their predicted class."""
    classes = metadata.classes
    rows = []
    for model_name, folds in zip(model_names, folds_by_model, strict=True):
        matrix = np.zeros((len(classes), len(classes)), int)
        for fold in folds:
            np.add.at(matrix, (fold.outcome.y, fold.outcome.prediction), 1)
        for (truth, prediction), n_posts in np.ndenumerate(matrix):
            rows.append((model_name, classes[truth], classes[prediction], n_posts))
    figure = Figure(
        name="confusion",
        title="Confusion matrices",
        caption="The number of held-out posts, by their true class and the class that the model predicted.",
        table=to_columns(["model", "true class", "predicted class", "posts"], rows),
        chart=Heatmap(row="true class", column="predicted class", value="posts", panel="model"),
    )
    return [figure]


def posts_by_language(examples: Examples) -> list[Figure]:
    """Count the posts of each class in each language."""
    counts: Counter[tuple[int, str]] = Counter()
    for block in examples.blocks:
        counts.update(block.X.groupby([block.y, "language"]).size().to_dict())

    languages = [ENGLISH, FRENCH, OTHER]
    rows = []
    for label, class_name in enumerate(examples.metadata.classes):
        class_counts = [counts[label, language] for language in languages]
        rows.append((class_name, *class_counts))
    figure = Figure(
        name="languages",
        title="Posts by class and language",
        caption="The language is detected from the text. A very short post often counts as other, and then keeps its "
        "stop words and is not lemmatised.",
        table=to_columns(["class", *languages], rows),
    )
    return [figure]


def _plan_words_of_each_class(results: Results[CityOptions], plan: SelectionPlan) -> FigureStep:
    author_tables = [
        step("author_names", find_author_names, scan, plan.sampling.subreddits, stored_as=TABLE, label=scan.month)
        for scan in plan.scans
    ]
    arguments = (results.experiment.examples, author_tables, results.options.text)
    return figure_step("words_of_each_class", words_of_each_class, *arguments)


def words_of_each_class(examples: Examples, author_tables: Sequence[pa.Table], options: TextOptions) -> list[Figure]:
    """Rank the words that best tell each class from the others, leaving out the names of authors."""
    words = []
    labels = []
    for block in examples.blocks[:BLOCKS_FOR_WORDS]:
        # Names can be recognised only before the words are split, so the words are prepared again from the text.
        texts = pa.array(block.X["text"].tolist(), pa.string())
        languages = pa.array(block.X["language"].tolist(), pa.string())
        texts = remove_author_names(texts, author_tables)
        words.append(prepare_words(split_words(texts), languages, options))
        labels.append(block.y)
    return [discriminative_words(pa.concat_arrays(words), np.concatenate(labels), examples.metadata.classes, "post")]


def _plan_ablation(options: CityOptions, plan: SelectionPlan) -> FigureStep:
    """Plan a small cross-validation with the job's text options, and another with each of them switched."""
    posts = step("ablation_posts", ablation_posts, plan.candidates, plan.selection, stored_as=TABLE)
    splitter = GroupKFold(min(options.folds, MAX_ABLATION_FOLDS), GROUP_UNIT)

    def plan_evaluation(text_options: TextOptions) -> Step[Evaluation]:
        arguments = (posts, plan.selection, text_options)
        examples = step("ablation_examples", ablation_examples, *arguments, stored_as=FRAME_EXAMPLES)
        experiment = Experiment(examples, splitter, Scoring({"accuracy": accuracy}), options.seed)
        return ABLATION_MODEL.plan(experiment).evaluation

    switched = []
    for name, is_on in msgspec.structs.asdict(options.text).items():
        switched_options = msgspec.structs.replace(options.text, **{name: not is_on})
        switched.append(plan_evaluation(switched_options))
    return figure_step("ablation_table", ablation_table, options.text, plan_evaluation(options.text), switched)


def ablation_posts(candidate_folders: Sequence[StoragePath], selection_folder: StoragePath) -> pa.Table:
    """Collect the subsample of posts that `select_posts` marked for the ablation, with their raw text."""
    tables = []
    for scan_number, candidate_folder in enumerate(candidate_folders):
        posts = read_selected(candidate_folder, selection_folder, scan_number)
        tables.append(posts.filter(posts["in_ablation"]))
    return pa.concat_tables(tables).sort_by("position")


def ablation_examples(posts: pa.Table, selection_folder: StoragePath, options: TextOptions) -> Examples:
    """Prepare the ablation's posts with one setting of the text options."""
    classes = selection_folder.summary(DatasetMetadata).classes
    block = to_block(prepare_features(posts, options))
    return Examples([block], DatasetMetadata(classes, FEATURES))


def ablation_table(options: TextOptions, as_in_job: Evaluation, switched: Sequence[Evaluation]) -> list[Figure]:
    """Compare the accuracy with and without each step. `switched` has an evaluation for each field of `options`."""
    rows = []
    for (name, is_on), other in zip(msgspec.structs.asdict(options).items(), switched, strict=True):
        with_step = as_in_job if is_on else other
        without_step = other if is_on else as_in_job
        difference, low, high = with_step.difference_from(without_step)
        values = [with_step.headline().value, without_step.headline().value, difference, low, high]
        rows.append((name, "yes" if is_on else "no", *np.round(values, 4)))
    figure = Figure(
        name="text_steps",
        title="The effect of each step of the text preparation",
        caption="The accuracy of a linear SVM with and without each step, while the other steps are as in the job, on "
        f"a sample of up to {ABLATION_POSTS:,} posts. A step's worth is the difference between the two, and low and "
        "high are the ends of its paired 95% interval.",
        table=to_columns(["step", "used", "with it", "without it", "worth", "low", "high"], rows),
    )
    return [figure]
