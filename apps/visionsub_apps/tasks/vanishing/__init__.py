"""The tasks of `visionsub vanishing`, one module per command."""
