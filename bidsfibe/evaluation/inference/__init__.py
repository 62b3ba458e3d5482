"""Scores, intervals, p-values and confirmed features."""
