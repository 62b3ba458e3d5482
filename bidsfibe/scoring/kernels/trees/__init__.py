"""Decision trees in Numba, grown for all the candidates of a sweep at once."""
