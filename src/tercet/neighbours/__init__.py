"""Ranking a corpus for queries, by vectors and by words. Training, `evaluate`, `match` and the server share it."""
