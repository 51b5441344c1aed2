"""Convert Reddit comments, as JSON lines on stdin, to a Parquet file with DuckDB.

Usage: duckdb_comments.py COLUMN,COLUMN,... OUT
"""

import sys

import duckdb

NUMERIC_TYPES = {"created_utc": "BIGINT", "score": "INTEGER"}


def main(columns: str, out: str) -> None:
    """Store the columns in the types that Tastemill gives them."""
    types = {name: NUMERIC_TYPES.get(name, "VARCHAR") for name in columns.split(",")}
    # Python prints a dict as DuckDB writes a struct.
    duckdb.sql(f"""
        SET preserve_insertion_order = false;
        COPY (
            SELECT * REPLACE (to_timestamp(created_utc) AS created_utc)
            FROM read_json('/dev/stdin', format = 'newline_delimited', columns = {types})
        ) TO '{out}' (COMPRESSION zstd)
    """)


if __name__ == "__main__":
    main(*sys.argv[1:])
