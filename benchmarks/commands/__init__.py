"""Every command's time and memory, against a floor."""
