"""Runnable experiments and benchmarks: `python -m jobs.NAME --help`."""
