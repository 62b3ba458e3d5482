"""Boosting: each stage is one NumPy step over all candidates, around a compiled learner."""
