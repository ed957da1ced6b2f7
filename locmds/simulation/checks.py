"""Faults of a scenario that lie between its sections."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from locmds.limits import LIMITS
from locmds.simulation.deployment import Site
from locmds.simulation.scenario import Scenario


def conflicts(scenario: Scenario) -> Iterator[tuple[tuple[str | int, ...], str]]:
    """The key and the cause of each fault."""
    dim, measured = scenario.region.dim, scenario.measurements
    for role in ("anchors", "sources"):
        nodes = getattr(scenario, role)
        names = nodes.at if isinstance(nodes.at, dict) else range(len(nodes.points))
        for name, point in zip(names, nodes.points, strict=True):
            if len(point) != dim:
                yield (
                    (role, "at", name),
                    f"{point} needs {dim} coordinates, as the region is {dim}-D",
                )
        for key in ("z", "known_height"):
            if dim == 2 and getattr(nodes, key, None):
                yield (role, key), f"{role}.{key} needs a 3-D region, such as box: [10, 10, 3]"
    if not scenario.sources.size or scenario.nodes < 2:
        yield ("sources",), "a scenario needs a source, and at least two nodes"
    if isinstance(scenario.anchors.at, dict) or isinstance(scenario.sources.at, dict):
        name, uses = Counter(scenario.ids).most_common(1)[0]
        if uses > 1:
            yield ("sources", "at", name), f"'{name}' is both an anchor and a source; rename one"
    if measured.aoa and measured.aoa.at == "anchors" and not scenario.anchors.size:
        yield ("measurements", "aoa", "at"), "angles are read at anchors, but there are none"
    if not measured.range and scenario.anchors.size < 2:
        yield ("anchors",), "angles alone give no scale; add ranges, or use two anchors or more"
    blocked = measured.range and measured.range.blocked
    if blocked and blocked.share is None and scenario.region.floor() is None:
        yield ("measurements", "range", "blocked"), "the region has no walls; add some, or a share"
    for kind in ("range", "aoa"):
        if getattr(scenario.assume, kind) and not getattr(measured, kind):
            yield ("assume", kind), f"assume.{kind} describes readings that are not measured"
    if (readings := _expected_links(scenario) * len(scenario.kinds)) > LIMITS["readings"]:
        yield (
            ("sources",),
            (
                f"about {readings:,.0f} readings a trial is past the limit of "
                f"{LIMITS['readings']:,}. "
                "Set links.radius or links.nearest lower."
            ),
        )


def _expected_links(scenario: Scenario) -> float:
    n, rule = scenario.nodes, scenario.links
    links = n * min(n / 2, rule.nearest or n)
    if rule.radius and not rule.nearest:
        site = Site(scenario.region)
        links *= float(np.minimum(1.7 * rule.radius / (site.high - site.low), 1).prod())
    return links
