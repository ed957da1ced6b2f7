"""`locmds embed`."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from locmds.cli.common import (
    INPUT,
    OUTPUT,
    POSITIVE,
    announce_compiling,
    check_figures,
    keep_apart,
    say,
)
from locmds.errors import InputError

if TYPE_CHECKING:
    from locmds.mds.result import Embedding


def _sphere(ctx: click.Context, param: click.Parameter, text: str | None) -> bool | float:
    name, _, radius = (text or "sphere").partition(":")
    if name != "sphere":
        raise click.BadParameter("write sphere, or sphere:RADIUS")
    return float(POSITIVE.convert(radius, param, ctx)) if radius else bool(text)


@click.command()
@click.argument("matrix", type=INPUT)
@click.option(
    "--method",
    type=click.Choice(["classical", "smacof", "nonmetric"]),
    default="smacof",
    show_default=True,
)
@click.option("--dim", type=click.IntRange(min=1), default=2, show_default=True)
@click.option("--out", type=OUTPUT, help="File for the coordinates.  [default: standard output]")
@click.option(
    "--metric",
    help="Read a table of features, and compare its rows by this: euclidean, braycurtis, gower...",
)
@click.option("--weights", type=INPUT, help="A matrix of weights.")
@click.option(
    "--power",
    type=POSITIVE,
    default=1.0,
    help="Raise the values to this power.",
)
@click.option(
    "--correction",
    type=click.Choice(["cailliez", "lingoes"]),
    help="classical: make the matrix Euclidean.",
)
@click.option("--spectrum", type=OUTPUT, help="File for every eigenvalue.")
@click.option(
    "--ties",
    type=click.Choice(["weak", "strong"]),
    default="weak",
    help="nonmetric: may ties get unequal distances?",
)
@click.option("--rank-images", is_flag=True, help="nonmetric: Guttman's smallest space analysis.")
@click.option(
    "--surface", "sphere", callback=_sphere, help="Map onto a sphere: sphere, or sphere:RADIUS."
)
@click.option("--pin", type=INPUT, help="Points to hold in place: id,x,y.")
@click.option("--start", type=INPUT, help="Coordinates to start from: id,x,y.")
@click.option("--starts", type=click.IntRange(1, 10_000), help="How many.  [default: by size]")
@click.option("--max-steps", type=click.IntRange(min=1), default=3000, show_default=True)
@click.option("--plot", type=OUTPUT, help="File for the map.")
@click.option("--group", help="Colour by this column of the features, or by a file of id,group.")
@click.option("--label", help="Points to name in the map: ID,ID,... or all or none.")
@click.option("--shepard", type=OUTPUT, help="File for a Shepard diagram.")
@click.option("--scree", type=OUTPUT, help="File for a scree plot.")
def embed(
    matrix: Path,
    out: Path | None,
    metric: str | None,
    group: str | None,
    label: str | None,
    **options: Any,
) -> None:
    """Make a map from a table of distances or dissimilarities."""
    from locmds.io import matrices
    from locmds.io.tables import write_table
    from locmds.io.text import naming
    from locmds.mds.embedding import embed as fit
    from locmds.mds.features import from_features

    figures = {name: options.pop(name) for name in ("plot", "shepard", "scree")}
    spectrum, weights, pin, start = (
        options.pop(name) for name in ("spectrum", "weights", "pin", "start")
    )
    keep_apart(
        [matrix, weights, pin, start, Path(group) if group else None],
        [out, spectrum, *figures.values()],
    )
    check_figures(*figures.values())
    announce_compiling()
    groups = None
    if metric:
        labels, columns = matrices.read_features(matrix)
        if group and not Path(group).is_file():
            groups = matrices.take_column(columns, group, matrix)
        with naming(matrix):
            data = from_features(columns, metric, labels)
    else:
        data = matrices.read_matrix(matrix)
    ids = [str(name) for name in data.labels]
    if group and groups is None:
        groups = matrices.read_groups(group, ids)
    named = {"all": ids, "none": [], None: None}.get(
        label, [name.strip() for name in (label or "").split(",")]
    )
    for stranger in set(named or ()) - set(ids):
        raise InputError(f"--label: {matrix} has no point '{stranger}'")
    if pin:
        options["pinned"] = matrices.read_points(pin, data.labels)
    if start:
        points = matrices.read_points(start, data.labels, every=True)
        options["start"] = [points[name] for name in data.labels]
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # the findings repeat it
        embedding = fit(data, weights=weights and matrices.read_matrix(weights), **options)

    write_table(out, matrices.coordinates_table(embedding))
    if spectrum:
        write_table(spectrum, {"eigenvalue": embedding.spectrum})
    _report(embedding, whole_spectrum=bool(spectrum) or len(ids) <= 1000)
    if any(figures.values()):
        from locmds.plot.embedding import plot_map, plot_scree, plot_shepard
        from locmds.plot.style import save

        drawers: dict[str, Any] = {
            "plot": lambda e: plot_map(e, groups, named),
            "shepard": plot_shepard,
            "scree": plot_scree,
        }
        for name in filter(figures.get, figures):
            save(drawers[name](embedding), figures[name])


def _report(embedding: "Embedding", whole_spectrum: bool) -> None:
    say(f"{embedding.method}: {len(embedding.labels)} points, stress-1 {embedding.stress:.7g}")
    if embedding.eigenvalues is not None:
        say("Eigenvalues: " + ", ".join(f"{value:.7g}" for value in embedding.eigenvalues))
        if embedding.strain is not None:
            say(f"Strain: {embedding.strain:.7g}")
        if whole_spectrum:
            say("Goodness of fit: {:.7f} and {:.7f}".format(*embedding.goodness_of_fit))
    for finding in embedding.findings:
        say(finding)
