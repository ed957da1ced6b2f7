"""`locmds match`."""

from pathlib import Path

import click

from locmds.cli.common import INPUT, OUTPUT, announce_compiling, check_figures, keep_apart, say


@click.command()
@click.argument("source_mesh", type=INPUT)
@click.argument("target_mesh", type=INPUT)
@click.option("--out", type=OUTPUT, help="File for the correspondence.  [default: standard output]")
@click.option("--plot", type=OUTPUT, help="File for a picture of both meshes in matching colours.")
def match(source_mesh: Path, target_mesh: Path, out: Path | None, plot: Path | None) -> None:
    """Find where each vertex of one mesh lies on another."""
    from locmds.io.meshes import read_mesh
    from locmds.io.tables import write_table
    from locmds.matching import fit

    keep_apart([source_mesh, target_mesh], [out, plot])
    check_figures(plot)
    announce_compiling()
    found = fit.match(read_mesh(source_mesh), read_mesh(target_mesh))
    write_table(
        out,
        {
            "source_vertex": range(len(found.points)),
            **dict(zip("xyz", found.points.T, strict=True)),
            "target_face": [None if k < 0 else k for k in found.faces.tolist()],
            **{f"weight_{k}": found.barycentric[:, k] for k in range(3)},
            "target_vertex": [None if k < 0 else k for k in found.nearest_vertices.tolist()],
            "distortion": found.vertex_distortion,
        },
    )
    say(
        f"{(found.faces >= 0).sum()} vertices matched, distortion {found.distortion:.4g} "
        f"({found.relative_distortion:.2%} of the target's diameter, {found.diameter:.4g})"
    )
    for finding in found.findings:
        say(finding)
    if plot:
        from locmds.plot.matching import plot_match
        from locmds.plot.style import save

        save(plot_match(found), plot)
