"""Flats, lines, distances and midpoints: Numba and NumPy on plain arrays."""
