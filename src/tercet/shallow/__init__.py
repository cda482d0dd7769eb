"""Cheap models of a whole row: its words, however many, and its feature columns. Only fitting imports scikit-learn."""
