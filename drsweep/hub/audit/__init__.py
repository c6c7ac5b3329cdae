"""Accounting for every photo of a hub or a folder, and finding its copies and leaks."""
