"""The driver's side, without Ray: which run is next, what has ended, and stopping."""
