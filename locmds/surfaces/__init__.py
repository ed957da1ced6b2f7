"""Surfaces that nodes lie on, behind one protocol."""
