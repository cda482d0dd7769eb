"""The HTML report: one file, with no need of a network."""
