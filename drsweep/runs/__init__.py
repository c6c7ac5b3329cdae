"""A worker's side, without Ray: training one run, and writing its files."""
