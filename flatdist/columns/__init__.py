"""What each column is, and how it becomes numbers."""
