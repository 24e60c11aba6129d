"""The public classes, in scikit-learn's style."""
