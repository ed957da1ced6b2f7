"""The command line: arguments and messages only. Numerical libraries are imported inside
commands."""
