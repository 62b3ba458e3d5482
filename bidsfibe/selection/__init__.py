"""The selection methods, as scikit-learn selectors."""

METHODS = {
    "fibe": "bidsfibe.selection.fibe:FIBE",
    "fvs": "bidsfibe.selection.fvs:FVS",
    "bayes": "bidsfibe.selection.bayes:Bayes",
    "boruta": "bidsfibe.selection.boruta:Boruta",
}
"""The command line reads this, so a method is imported on first use."""
