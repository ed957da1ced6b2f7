"""Paths of moving nodes: the model of the readings, with a term for their motion."""
