"""Evidence of motion under a fixed camera: each frame's residual to the background subspace."""
