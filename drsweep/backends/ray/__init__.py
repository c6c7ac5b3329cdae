"""The default backend, and the only package that imports Ray: Data, Tune, Train, jobs and nodes."""
