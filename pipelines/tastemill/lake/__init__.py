"""The lake: the folder, on a disk or in an object store, that holds all that Tastemill ingests and computes.

layout         the name of every path in a lake
storage_path   reading files, wherever the lake is
publish        writing a folder so that it appears whole or not at all
leases         which commands are writing, and which of them must wait
sources        the ingested files, and the tables that they make up
schemas        the columns of the tables that Tastemill fills itself
selection      filtering rows by subreddit, author and time
scans, ids     reading several sources with each row counted once
saving         writing rows to a file outside the lake
pseudonyms     hiding user names in those rows
"""
