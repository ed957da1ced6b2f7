"""What `locate` and `track` do before and after they solve."""

import math
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from locmds.arrays import Array
from locmds.cli.common import announce_compiling, check_figures, keep_apart, say, show_progress
from locmds.core.estimate import Estimate
from locmds.errors import InputError
from locmds.io import results
from locmds.io.networks import read_network
from locmds.io.places import Places
from locmds.io.tables import write_table
from locmds.plot.view import NetworkView, status_codes
from locmds.solvers.geographic import LocalFrame

_OUTPUTS = "out", "residuals", "devices", "plot", "report"
_INPUTS = "measurements", "nodes", "truth", "calibration", "walls", "odometry", "surface"


class Job:
    """A command's network, and the files that it is to write."""

    def __init__(self, given: dict[str, Any]) -> None:
        """`given` has the shared options. Those that are not the job's go to `read_network`."""
        self.options = options = {name: v for name, v in given.items() if v is not None}
        outputs = [options.pop(name, None) for name in _OUTPUTS]
        self.out, self.residuals, self.devices, self.plot, self.report = outputs
        keep_apart([Path(options[name]) for name in _INPUTS if name in options], outputs)
        check_figures(self.plot)
        if self.report and self.report.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"{self.report}: a report's name must end in .html")
        announce_compiling()
        self.measurements, self.compass = (
            options["measurements"],
            options.pop("angles") == "compass",
        )
        self.truth = options.pop("truth", options.get("nodes") if "anchors" in options else None)
        cell_size = options.pop("cell_size", None)
        if "angle_sigma" in options:
            options["angle_sigma"] = math.radians(options["angle_sigma"])
        if "surface" in options:
            from locmds.io.surfaces import read_surface

            options["surface"] = read_surface(options["surface"], cell_size)
        self.network = read_network(compass=self.compass, **options)
        self.geojson = self.out is not None and self.out.suffix.lower() in (".geojson", ".json")
        if self.geojson and not self.network.geographic:
            raise InputError(f"{self.out}: GeoJSON needs anchors in lat and lon")
        show_progress()

    def checked_truth(self, places: Places) -> Places:
        network = self.network
        if not set(places.ids) & set(network.ids) or places.geographic != network.geographic:
            raise InputError(
                f"{self.truth}: it needs the ids of {self.measurements}, in the coordinates of "
                "the nodes"
            )
        return places

    def in_metres(self, points: Array) -> Array:
        network = self.network
        if not network.geographic:
            return points
        return LocalFrame(network.known[network.is_anchor]).flat(points)

    def view(self, estimate: Estimate) -> NetworkView:
        """The estimate in metres, with the walls."""
        at, other = self.in_metres(estimate.positions), self.in_metres(estimate.other)
        walls, codes = self.network.walls, status_codes(estimate.status)
        lines = walls.lines if walls else ()
        return NetworkView(estimate.ids, at, estimate.covariance, codes, other, barriers=lines)

    def write(self, estimate: Estimate) -> None:
        """Write the tables, and say what was found."""
        table = results.positions_table(estimate, self.compass, self.network.time_format)
        (results.write_geojson if self.geojson else write_table)(self.out, table)
        if self.residuals:
            residuals = results.residuals_table(estimate, self.compass, self.network)
            write_table(self.residuals, residuals)
        if self.devices:
            write_table(self.devices, estimate.devices)
        say(", ".join(f"{count} {status}" for status, count in Counter(estimate.status).items()))
        for finding in estimate.findings:
            say(finding)


def exit_if_unplaced(estimate: Estimate) -> None:
    if set(estimate.status) - {"anchor"} == {"underdetermined"}:
        say("No node could be placed.")
        sys.exit(1)
