"""What all studies share about learning: examples, splits, fitting, metrics, calibration and stored models."""
