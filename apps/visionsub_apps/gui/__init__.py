"""OpenCV windows."""
