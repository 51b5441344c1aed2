"""What studies share about the data: text, songs and bots."""
