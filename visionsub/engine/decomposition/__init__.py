"""Matrix decompositions: PCA by TSQR or block Lanczos, and rank selection."""
