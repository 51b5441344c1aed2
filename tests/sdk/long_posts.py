"""An example of a study that is built from the SDK's components: is a post long, going by its commas and spaces?

A source is one ingested file, and a scan reads some of the sources' rows. A step is a cached function call that runs on
a worker. A block holds examples that fit in memory together.
"""

from functools import partial

import pandas as pd
import pyarrow as pa

from tastemill import sdk


class LengthOptions(sdk.Options, frozen=True):
    """The options that a job may set."""

    min_length: int = 120  # of a long post


def make_examples(scans, min_length):
    """Read the posts into one block of examples. This runs on a worker."""
    posts = pa.concat_tables(rows for scan in scans for rows in scan.read(["id", "body"]))
    text = posts["body"].to_pandas().fillna("")
    X = pd.DataFrame({"commas": text.str.count(","), "spaces": text.str.count(" ")})
    y = (text.str.len() >= min_length).to_numpy(int)
    block = sdk.Block(posts["id"].combine_chunks(), X, y)
    return sdk.Examples([block], sdk.DatasetMetadata(classes=["short", "long"], feature_names=list(X)))


def plan_examples(sources, options):
    """Return the step that makes the examples, for training or for prediction."""
    scans = sdk.plan_scans(sources, max_rows=100_000)
    return sdk.step("long_posts", make_examples, scans, options.min_length, stored_as=sdk.FRAME_EXAMPLES)


def plan_experiment(inputs, options):
    """Say what the examples are, and how they are split and scored."""
    examples = plan_examples(inputs["posts"], options)
    scoring = sdk.Scoring({"accuracy": sdk.accuracy})
    return sdk.Experiment(examples, sdk.StratifiedKFold(5), scoring, options.seed, options.repeats)


def make_naive_bayes(training):
    """Return the unfitted estimator."""
    from sklearn.naive_bayes import GaussianNB

    return GaussianNB()


STUDY = sdk.Study(
    question="Is a post long?",
    options=LengthOptions,
    inputs={"posts": "posts"},
    main_inputs=["posts"],
    experiment=plan_experiment,
    models=lambda options: [sdk.Model("best", make_naive_bayes)],
    inference=sdk.Inference(
        kinds=["posts"],
        examples=lambda sources, trained: [plan_examples(sources, trained.options)],
        rows=partial(sdk.class_rows, "id"),
    ),
)
