"""The steps that are fitted to training rows before any model is."""
