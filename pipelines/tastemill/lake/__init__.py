"""The lake: its folders, how they are published, and the tables in them."""
