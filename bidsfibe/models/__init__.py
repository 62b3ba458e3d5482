"""The catalogue of models, and the metrics that score them."""
