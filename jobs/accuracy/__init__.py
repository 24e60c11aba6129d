"""The accuracy benchmark: flatdist beside impute-then-cluster pipelines on labelled tables."""
