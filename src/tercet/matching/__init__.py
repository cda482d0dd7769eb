"""Finding the texts that match: nearest vectors, then a pair task."""
