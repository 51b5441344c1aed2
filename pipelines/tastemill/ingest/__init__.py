"""Ingesting: turning each input file into a source, a folder of Parquet files in a table of the lake.

`plan.py` is the entry point. It finds the files (`discovery.py`) and makes a step for each (`source.py`). In that step,
a reader for the file's format (`readers/`) parses it, and the kind of data that it holds (`kinds/`) stores the rows.
"""
