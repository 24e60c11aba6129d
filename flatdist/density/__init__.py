"""Density clustering, one part of space at a time."""
