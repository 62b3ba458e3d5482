"""Charts of held-out predictions, of the search, and of the whole study."""
