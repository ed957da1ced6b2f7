"""Faults of a scenario that lie between its sections."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from locmds.limits import LIMITS
from locmds.models.kinds import BETWEEN_EDGES
from locmds.simulation.deployment import Site, on_surface
from locmds.simulation.motion import motion_conflicts
from locmds.simulation.scenario import Scenario
from locmds.simulation.walls import footprint
from locmds.surfaces.base import Surface

Faults = Iterator[tuple[tuple[str | int, ...], str]]  # the key and the cause of each


def site_conflicts(scenario: Scenario, surface: Surface | None = None) -> Faults:
    """Those that hold whatever nodes are added, and so stop a plan as well."""
    region, ranging = scenario.region, scenario.measurements.range
    dim = region.dim
    for role in ("anchors", "sources"):
        nodes = getattr(scenario, role)
        names = nodes.at if isinstance(nodes.at, dict) else range(len(nodes.points))
        for name, point in zip(names, nodes.points, strict=True):
            if len(point) != dim and not (surface and surface.level):
                yield (
                    (role, "at", name),
                    f"{point} needs {dim} coordinates, as the region is {dim}-D",
                )
        for key in ("z", "known_height"):
            if dim == 2 and getattr(nodes, key, None):
                yield (role, key), f"{role}.{key} needs a 3-D region, such as box: [10, 10, 3]"
    if (
        isinstance(region.walls, list)
        and not (region.box or region.polygon or region.surface)
        and not footprint(region.walls).area
    ):
        yield ("region", "walls"), "the walls lie on one line; give the region a box or a polygon"
    if not region.has_walls:
        if ranging and ranging.blocked and ranging.blocked.share is None:
            yield (
                ("measurements", "range", "blocked"),
                "the region has no walls; add some, or a share",
            )
        for section, key in (
            ("region", "wall_delay"),
            ("region", "wall_loss_db"),
            ("assume", "walls"),
        ):
            if getattr(getattr(scenario, section), key):
                yield (section, key), f"{section}.{key} needs walls, and the region has none"


def conflicts(scenario: Scenario, surface: Surface | None) -> Faults:
    measured = scenario.measurements
    yield from motion_conflicts(scenario)
    yield from _surface_conflicts(scenario, surface)
    yield from site_conflicts(scenario, surface)
    if not scenario.sources.size or scenario.nodes < 2:
        yield ("sources",), "a scenario needs a source, and at least two nodes"
    if isinstance(scenario.anchors.at, dict) or isinstance(scenario.sources.at, dict):
        name, uses = Counter(scenario.ids).most_common(1)[0]
        if uses > 1:
            yield ("sources", "at", name), f"'{name}' is both an anchor and a source; rename one"
    if measured.aoa and measured.aoa.at == "anchors" and not scenario.anchors.size:
        yield ("measurements", "aoa", "at"), "angles are read at anchors, but there are none"
    if measured.aoa and measured.aoa.tilted and scenario.region.dim == 2:
        yield ("measurements", "aoa"), "a tilt needs a 3-D region, such as box: [10, 10, 3]"
    if not (measured.range or measured.rss) and scenario.anchors.size < 2:
        yield ("anchors",), "these readings give no scale; add ranges, or use two anchors or more"
    if scenario.assume.region and (surface or not scenario.anchors.size):
        yield ("assume", "region"), "this needs anchors, and a box or a polygon"
    if scenario.assume.walls and not scenario.anchors.size:
        yield ("assume", "walls"), "this needs anchors, which tie the network to the floor plan"
    for kind in ("range", "aoa", "edge_angles", "rss", "tdoa"):
        if getattr(scenario.assume, kind) and not getattr(measured, kind):
            yield ("assume", kind), f"assume.{kind} describes readings that are not measured"
    if scenario.links.between == "anchors_and_sources" and not scenario.anchors.size:
        yield ("links", "between"), "every link is to end at an anchor, but there are none"
    pairs = scenario.anchors.size * scenario.sources.size
    if scenario.links.between == "anchors_and_sources" and pairs > LIMITS["readings"]:
        yield (
            ("links", "between"),
            f"{pairs:,} pairs of an anchor and a source is past the limit of "
            f"{LIMITS['readings']:,}",
        )
    if measured.edge_angles and scenario.region.dim == 3:
        yield ("measurements", "edge_angles"), "signed angles between edges need a 2-D region"
    elif measured.edge_angles and scenario.nodes < 3:
        yield ("measurements", "edge_angles"), "an angle between two edges needs three nodes"
    elif (angles := expected_angles(scenario)) > LIMITS["readings"]:
        edges = expected_links(scenario)
        yield (
            ("measurements", "edge_angles"),
            f"about {edges:,.0f} edges make a kernel of {16 * edges**2 / 1e9:,.1f} GB, and its "
            f"{angles:,.0f} angles are past the limit of {LIMITS['readings']:,} readings. "
            "Use fewer nodes, or set links.radius or links.nearest lower.",
        )
    kinds = set(scenario.kinds) - set(BETWEEN_EDGES)
    if (readings := expected_links(scenario) * len(kinds)) > LIMITS["readings"]:
        yield (
            ("sources",),
            (
                f"about {readings:,.0f} readings a trial is past the limit of "
                f"{LIMITS['readings']:,}. "
                "Set links.radius or links.nearest lower."
            ),
        )


def _surface_conflicts(scenario: Scenario, surface: Surface | None) -> Faults:
    ranging = scenario.measurements.range
    if scenario.links.line_of_sight is not None and not hasattr(surface, "hides"):
        yield ("links", "line_of_sight"), "only terrain can block the line of sight"
    if surface is None:
        if ranging and ranging.path == "geodesic":
            yield ("measurements", "range", "path"), "geodesic ranges need region.surface"
        return
    if not scenario.anchors.size or not ranging:
        yield ("region", "surface"), "a network on a surface needs anchors and ranges"
    if not scenario.links.through_walls:
        yield ("links", "through_walls"), "a surface has no walls; terrain has line_of_sight"
    for role, nodes in (("anchors", scenario.anchors), ("sources", scenario.sources)):
        if (
            nodes.layout not in ("uniform", "grid")
            or nodes.z
            or getattr(nodes, "known_height", False)
        ):
            yield (
                (role,),
                "on a surface the layout is uniform or grid, and the surface sets the heights",
            )
        given = on_surface(nodes.points, surface)
        gaps = np.linalg.norm(given - surface.foot(given)[0], axis=1)
        if len(gaps) and gaps.max() > 0.02 * np.ptp(surface.triangles()[0], axis=0).max():
            yield (
                (role, "at", int(gaps.argmax())),
                f"the point is {gaps.max():.4g} m off the surface",
            )


def expected_angles(scenario: Scenario, in_any_trial: bool = False) -> float:
    """Between the edges of one trial, or between all that some trial may have."""
    if not (angles := scenario.measurements.edge_angles):
        return 0
    n, anchors = scenario.nodes, scenario.anchors.size
    edges = n * (n - 1) / 2 if in_any_trial else expected_links(scenario)
    if angles.pairs == "all":
        return edges**2 / 2
    if scenario.links.between == "anchors_and_sources":
        return edges**2 / 2 * (1 / max(anchors, 1) + 1 / max(n - anchors, 1))
    return 2 * edges**2 / n


def expected_links(scenario: Scenario) -> float:
    n, rule = scenario.nodes, scenario.links
    links = n * min((n - 1) / 2, rule.nearest or n)
    if rule.between == "anchors_and_sources":
        links = scenario.sources.size * min(scenario.anchors.size, rule.nearest or n)
    if rule.radius and scenario.region.surface:
        return 0
    if rule.radius and not rule.nearest:
        site = Site(scenario.region)
        links *= float(np.minimum(1.7 * rule.radius / (site.high - site.low), 1).prod())
    return links
