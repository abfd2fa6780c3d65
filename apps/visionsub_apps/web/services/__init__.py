"""The state and the work behind each page. A service knows nothing of HTTP."""
