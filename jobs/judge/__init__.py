"""Fit the judge of candidates, and score the method on a corpus of labelled sets."""
