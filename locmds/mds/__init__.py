"""Multidimensional scaling on plain matrices."""
