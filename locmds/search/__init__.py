"""The search for other minima: one loop, its proposers, and the modes that it keeps."""
