"""Affinity graphs: their construction, and spectral and agglomerative partitioning."""
