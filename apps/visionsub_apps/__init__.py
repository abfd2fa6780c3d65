"""The `visionsub` command."""
