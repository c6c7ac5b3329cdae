"""The command line: flags in, text out.

A command's flags come from its function. Its printer takes the call to make, and the values of the flags.
"""
