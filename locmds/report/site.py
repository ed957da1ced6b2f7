"""The report of a site, and the parts that a track's shares."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from locmds.arrays import Array
from locmds.core.estimate import Estimate, Status
from locmds.core.network import Network
from locmds.io import results
from locmds.io.text import PathLike
from locmds.plot.view import NetworkView
from locmds.report import health, maps, page
from locmds.report.page import Html
from locmds.simulation.scores import errors

_VERDICTS = {
    Status.UNIQUE: "can be trusted (unique)",
    Status.AMBIGUOUS: "could as well be elsewhere (ambiguous)",
    Status.INCONSISTENT: "cannot be squared with the readings (inconsistent)",
    Status.UNDERDETERMINED: "could not be placed (underdetermined)",
}


@dataclass(frozen=True)
class Solved:
    """What a report tells of."""

    name: str
    network: Network
    estimate: Estimate
    scores: Sequence[str] = ()  # against the truth, in words
    compass: bool = False  # whether the files' angles are clockwise from +y

    @property
    def degrees(self) -> Array | None:
        return self.estimate.positions if self.estimate.geographic else None

    def findings(self, view: NetworkView, *first: str) -> Html:
        lines = [*first, *_verdicts(view), *self.estimate.findings]
        return page.section("Findings", page.bullets([*lines, *(f"{s}." for s in self.scores)]))

    def frame_note(self) -> str:
        if self.estimate.geographic:
            return "The axes are metres east and north of the anchors' middle."
        return "" if self.network.is_anchor.any() else "Without anchors, the frame is arbitrary."

    def health(self) -> Iterator[Html]:
        estimate, kinds = self.estimate, list(self.network.readings)
        yield health.devices_section(estimate.devices, kinds)
        yield health.walls_section(estimate.walls)
        if estimate.residuals:
            table = results.residuals_table(estimate, self.compass, self.network)
            yield health.residuals_section(table, kinds)

    def positions(self, title: str, rows: Array) -> Html:
        """These rows of the positions file."""
        if not len(rows):
            return Html("")
        still = replace(self.estimate, times=None, velocities=None)
        columns: dict[str, Any] = {}
        for name, column in results.positions_table(still, self.compass).items():
            spec = ".8f" if name.endswith(("lat", "lon")) else ".3f"
            if any(cells := [page.cell(column[k], spec) for k in rows[: health.MOST_ROWS]]):
                columns[name] = cells
        said = page.note("Lengths are in metres.", health.first_rows(len(rows), "--out"))
        return page.section(title, said, page.table(columns, words=["epoch", "id", "status"]))


def write_site_report(path: PathLike, solved: Solved, view: NetworkView) -> None:
    epochs = solved.estimate.epochs

    def when(rows: Array) -> list[str]:
        return [f"epoch {epochs[k]}" if epochs and epochs[k] is not None else "" for k in rows]

    parts = [
        solved.findings(view),
        map_section("Map", view, maps.describer(view, solved.degrees, when), solved.frame_note()),
        *solved.health(),
    ]
    if view.truth is not None:
        misses = errors(view.positions[:, : view.truth.shape[1]], view.truth)[~view.is_anchor]
        parts.append(page.section("Errors against the truth", health.error_chart(misses)))
    parts.append(solved.positions("Positions", np.arange(len(view.ids))))
    page.write_page(path, f"Site: {solved.name}", parts)


def map_section(title: str, view: NetworkView, describe: maps.Describe, remark: str = "") -> Html:
    parts = [
        page.note(remark, maps.sample_note(view), "Hover over a node for its place.", maps.HOW_TO),
        maps.site_map("map", view, describe),
    ]
    if view.positions.shape[1] == 3:
        parts.append(page.panels([("From the side", maps.site_map("side", view, describe, up=2))]))
    return page.section(title, *parts)


def _verdicts(view: NetworkView) -> Iterator[str]:
    counts = np.bincount(view.status, minlength=len(Status))
    said = [f"{counts[s.code]:,} {words}" for s, words in _VERDICTS.items() if counts[s.code]]
    if said:
        sought = counted(len(view.status) - counts[Status.ANCHOR.code], "position")
        anchors = counted(counts[Status.ANCHOR.code], "anchor")
        yield f"Of {sought} sought with {anchors}, {'; '.join(said)}."
    spread = np.sqrt(
        np.einsum("naa->n", view.covariance[view.status == Status.UNIQUE.code]).clip(0)
    )
    if len(spread := spread[np.isfinite(spread)]):
        median, worst = (f"{value:.2g}" for value in (np.median(spread), spread.max()))
        more = f", and {worst} m at worst" * (worst != median)
        yield f"The error to expect of a trusted position is typically {median} m (RMS){more}."


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
