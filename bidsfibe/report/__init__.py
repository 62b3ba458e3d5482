"""The HTML report and its figures, made from saved results alone."""
