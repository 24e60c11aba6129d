"""The run store and the saved model, each with a format version."""
