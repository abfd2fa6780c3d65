"""Manifold learning: classical MDS, Isomap and locally linear embedding (LLE)."""
