"""A fitted model: predict, mend, describe."""
