"""Nested evaluation: the only package that ever holds test rows."""
