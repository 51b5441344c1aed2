"""The kinds of input, a file for each."""
