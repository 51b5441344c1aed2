"""Looking after a lake: checking it, and removing what is no longer wanted."""
