"""Feature code that several studies share: for text, for songs, and for telling bots from people."""
