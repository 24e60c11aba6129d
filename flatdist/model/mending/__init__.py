"""The model that fills gaps: an average of mixtures, and the values that each column can hold."""
