"""The shapes of clusters: a mixture of heavy-tailed factor analysers, fitted to flats."""
