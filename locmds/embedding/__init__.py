"""`locmds.embed`: from a table of dissimilarities as people have it, to a map and its findings."""
