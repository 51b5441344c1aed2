"""Inspecting and maintaining a lake, the folder in which Tastemill keeps ingested data, runs and cached steps.

`status`, `export`, `verify` and `clean` each do the work of the command of that name. `reading` opens a table for the
first two and for `Lake.read`, and `schemas` publishes the columns of each table.
"""
