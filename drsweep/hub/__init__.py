"""Hubs: photos from several sources, deduplicated, split, preprocessed and stored as Parquet shards.

`plan` reads the labels, `build` reads the photos on Ray, and `load` hands the result to training.
"""
