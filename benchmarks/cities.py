"""The city study beside plain scikit-learn, on generated posts."""

from harness import Row, agree, headline, peer, printed, race, run_command, sample

PUBLISHED = ["bernoulli_nb", "logistic", "linear_svm", "sgd_huber"]


def posts(folder, rounds):
    """One round: the peer takes minutes."""
    (file,), ours, theirs = sample("posts", folder, 100_000, "csv").iterdir(), folder / "tastemill", folder / "peer"
    command = run_command(folder, "cities", {"posts": file}, ours, models=PUBLISHED)
    timings = race({ours: command, theirs: peer("sklearn_cities", file)}, 1)
    scores, expected = headline(printed(ours)), printed(theirs)
    agree(all(abs(scores[model] - expected[model]) < 0.01 for model in PUBLISHED), scores, expected)
    note = f"linear_svm {scores['linear_svm']:.3f}, the peer {expected['linear_svm']:.3f}"
    yield Row("four grid searches on 100,000 posts", "scikit-learn with joblib", *timings, 2, 2, note)
