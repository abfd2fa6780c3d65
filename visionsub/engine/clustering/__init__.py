"""Subspace clustering. `pipeline.cluster_subspaces` runs any method in `pipeline.METHODS`."""
