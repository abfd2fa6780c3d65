"""The work behind every command and web page. A task never prints and never opens a window."""
