"""Run plans of small jobs on this machine or a cluster, and resume them."""
