"""Benchmarks of every feature by input size, through the command, Python and the web API."""
