"""A study, whole: its variants, its trials, its folder, its results and their display."""
