"""The column names of consortia's tables: a function each, from a column to its feature."""

import tomllib
from pathlib import Path

TERMS = tomllib.loads(Path(__file__).with_name("terms.toml").read_text("utf-8"))
"""Each consortium's words for atlases, regions and measures."""
