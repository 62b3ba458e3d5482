"""Read one column: what is declared about it, its type, and its codes for missing."""
