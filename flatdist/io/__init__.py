"""Read tables as people save them, and write results beside their rows."""
