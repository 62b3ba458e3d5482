"""From a question and a table to the checked rows and columns of one target."""
