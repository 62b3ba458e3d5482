"""The kinds of outcome. Each answers all that depends on the kind."""
