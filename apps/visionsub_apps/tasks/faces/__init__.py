"""The tasks of the face commands."""
