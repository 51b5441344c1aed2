"""Ingesting: turning each input file into a source, a folder of Parquet files in a table of the lake.

`plan.py` is the entry point. It finds the files (`discovery.py`) and makes a step, which is a cached function call,
for each (`source.py`). In that step, a reader for the file's format (`readers/`) parses it, and the code for its kind
of data, such as comments or songs (`kinds/`), stores the rows.
"""
