"""Multi-face tracking by detection, median flow and appearance-based association."""
