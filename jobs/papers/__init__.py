"""The experiments of the two papers that flatdist implements."""
