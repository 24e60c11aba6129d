"""The speed benchmark: flatdist beside its peers, on the same cores, in one run."""
