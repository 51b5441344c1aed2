"""What all studies share: examples, folds, models, fitting and scores."""
