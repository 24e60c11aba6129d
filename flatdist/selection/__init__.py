"""Candidate answers from the graph of close pairs and from mixtures, and the judge of them."""
