"""The steps of each method on one block of rows, and their merges."""
