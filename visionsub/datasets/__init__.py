"""Readers of public data sets, their metrics, and synthetic scenes with known truth."""
