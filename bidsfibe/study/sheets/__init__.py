"""From a file, however it was saved, to a header and rows of text."""
