"""Per-pixel object masks from labeled tracks and their images."""
