"""The merge tree, its separation test, and its cuts."""
