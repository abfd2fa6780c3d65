"""Track file formats."""
