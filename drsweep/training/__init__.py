"""One loop for one process and for DDP. It takes arrays and options, and knows neither the store nor Ray."""
