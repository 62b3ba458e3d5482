"""The sweep interface, the refit scorer, and one fast scorer a model family."""
