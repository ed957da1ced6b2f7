"""Default settings against published figures. Usage: published_matrices.py FOLDER_OF_MATRICES."""

import sys
from pathlib import Path

from common import row

import locmds

STRESS = {
    "wish": ("smacof", 0.2178),
    "dune": ("nonmetric", 0.1183186),
    "varespec": ("nonmetric", 0.1825658),
    "swiss": ("nonmetric", 0.02338839),
    "ekman": ("nonmetric", 0.023103),
    "morse": ("nonmetric", 0.180709),
}


def embed(name, method):
    return locmds.embed(locmds.read_matrix(Path(sys.argv[1], f"{name}.csv")), method=method)


row("matrix", "method", "locmds", "reference")
fits = "{:.7f}, {:.7f}".format(*embed("eurodist", "classical").goodness_of_fit)
row("eurodist", "classical", fits, "0.7537543, 0.8679134")
for name, (method, reference) in STRESS.items():
    row(name, method, f"{embed(name, method).stress:.7f}", str(reference))
