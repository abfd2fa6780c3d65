"""Running one task over many inputs: in this process, on all cores or on a Dask cluster."""
