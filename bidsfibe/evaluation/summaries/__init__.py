"""From what ran on a target to its results."""
