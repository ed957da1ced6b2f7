"""Measurement models (geometry) and noise laws (statistics), kept apart."""
