"""Sliding-window segmentation of dense, short tracks into objects with persistent labels."""
