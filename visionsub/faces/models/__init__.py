"""Face models: the interface that the pipeline calls, and its implementations."""
