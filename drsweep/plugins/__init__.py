"""Loading, storing and checking users' code. `drsweep.plugin` is what that code imports."""
