"""Feature tracking."""
