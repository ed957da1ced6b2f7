"""Super MDS (Abreu and Destino, 2007; Ghods and Abreu, 2018), step by step.

edges, lengths, angles = measured(network)
vectors = edge_vectors(*eigenpairs(edge_kernel(lengths, angles), 2))
positions = align(solve(edges, vectors), network.known)
"""

from locmds.smds.angles import measured
from locmds.smds.steps import align, edge_kernel, edge_vectors, eigenpairs, mrc, solve

__all__ = ["align", "edge_kernel", "edge_vectors", "eigenpairs", "measured", "mrc", "solve"]
