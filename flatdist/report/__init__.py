"""The pages that a run writes."""
