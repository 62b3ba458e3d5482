"""FIBE, FVS and Boruta, as scikit-learn selectors."""
