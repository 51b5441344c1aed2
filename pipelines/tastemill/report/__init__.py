"""A run's HTML page, with each figure and its table as files beside it."""
