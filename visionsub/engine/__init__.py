"""Subspaces, PCA, manifolds and clustering. Arrays in, arrays out; samples are rows."""
