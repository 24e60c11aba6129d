"""How good fills and pooled intervals are, and how long they take: `python -m jobs.imputation`."""
