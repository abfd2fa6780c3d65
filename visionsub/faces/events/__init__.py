"""Visits at a camera: their tracking, storage, snapshots, clips and webhook."""
