"""Straightened copies: `plan_warp` computes the geometry, and `upright` also applies it."""
