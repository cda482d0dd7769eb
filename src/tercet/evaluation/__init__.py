"""Scoring a model on labelled rows, comparing two models, and proving a rule for when to answer."""
