"""The column names of consortia's tables: a function each, from a column to its feature."""

from bidsfibe.atlases.dictionaries import abcd, adni, spelled_out, ukb

CONSORTIA = {
    "enigma": spelled_out.describe_enigma,
    "abcd": abcd.describe,
    "hbcd": spelled_out.describe_hbcd,
    "adni": adni.describe,
    "ukb": ukb.describe,
    "hcp": spelled_out.describe_hcp,
}
"""The keys are the `source` of the features."""
