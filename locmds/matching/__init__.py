"""Generalised MDS: the embedding of one mesh in another that distorts distances least."""
