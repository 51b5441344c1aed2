"""From input files to the sources of a table."""
