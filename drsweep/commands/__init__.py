"""One function for each thing that a user does. It returns data, which `cli` prints and `api` hands on."""
