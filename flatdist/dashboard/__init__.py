"""Scaling experiments, and the dashboard that drives them from Jupyter."""
