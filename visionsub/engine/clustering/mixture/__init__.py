"""A mixture of robust probabilistic PCA components and outliers. `fit` is the entry point."""
