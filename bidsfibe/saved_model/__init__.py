"""A fitted pipeline as a file, and its use on a new cohort."""
