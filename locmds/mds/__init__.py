"""MDS on plain matrices and graphs, and `embed`."""
