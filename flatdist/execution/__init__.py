"""Task graphs, the τ loop, the peeling coordinator and the choice of scheduler."""
