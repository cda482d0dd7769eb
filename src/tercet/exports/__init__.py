"""Runs written in other tools' formats."""
