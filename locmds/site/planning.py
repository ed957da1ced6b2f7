"""A site's map of errors, and where more anchors would help most."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count, islice

import numpy as np

from locmds.arrays import Array
from locmds.errors import InputError
from locmds.simulation.deployment import Site, deploy
from locmds.simulation.scenario import Scenario
from locmds.site import mounts
from locmds.site.coverage import Coverage, Sums

_MAP_CELLS = 4000
# The search's lattice and spots: at least so many, or so many for each anchor, up to a most that
# keeps it to seconds.
_CELLS, _CELLS_EACH, _MOST_CELLS = 250, 25, 600
_SPOTS, _SPOTS_EACH, _MOST_SPOTS = 100, 10, 250
_ANCHORS_TO_TRY = 16  # over all starts: few anchors get several, and depend on them most
_MOST_ROUNDS = 4  # of exchanges; later ones gain little
_USELESS_ERROR = 0.25  # of the site's diagonal: about what a guess at its middle is off
_LEAST_SPACING = 0.02  # of the site's diagonal, lest two anchors share one spot


@dataclass(frozen=True)
class Plan:
    site: Site
    ids: list[str]
    anchors: Array  # those given, then those suggested
    given: int
    points: Array  # (m, d)
    errors: dict[str, Array]  # (m,) horizontal, and vertical if it is sought; NaN without a fix
    ambiguous: Array
    heard: Array  # how many anchors each point hears


def plan(
    scenario: Scenario, add: int = 0, mount: str | Array = "walls", heights: Sequence[float] = ()
) -> Plan:
    """`mount` is "walls", "ceiling", or the spots to choose from. Those that lack a height are
    tried at each of `heights`."""
    coverage, rng = Coverage(scenario, _MAP_CELLS), np.random.default_rng(scenario.seed)
    anchors = given = deploy(scenario.anchors, coverage.site, 1, rng)[0]
    if add:
        spots = _spots(coverage, given, add, mount, heights)
        cells = np.clip(_CELLS_EACH * (len(given) + add), _CELLS, _MOST_CELLS)
        search = _Search(Coverage(scenario, int(cells)), given, spots)
        anchors = np.vstack([given, search.best(add, rng)])
    sums = coverage.of(anchors)
    squares, ambiguous = coverage.judge(sums)
    errors = {"horizontal": np.sqrt(squares[:, :2].sum(axis=1))}
    if coverage.dim == 3:
        errors["vertical"] = np.sqrt(squares[:, 2])
    ids = scenario.anchors.ids("A")
    ids += list(islice((name for k in count(1) if (name := f"new{k}") not in ids), add))
    return Plan(
        coverage.site, ids, anchors, len(given), coverage.points, errors, ambiguous, sums.heard
    )


def _spots(
    coverage: Coverage, given: Array, add: int, mount: str | Array, heights: Sequence[float]
) -> Array:
    site = coverage.site
    if isinstance(mount, str):
        wanted = int(np.clip(_SPOTS_EACH * add, _SPOTS, _MOST_SPOTS))
        find = {"walls": mounts.on_walls, "ceiling": mounts.on_ceiling}[mount]
        spots = find(site, wanted).round(3)  # to what a tape can measure
    else:
        spots = mount[:, : site.dim]
    if site.dim == 2 and heights:
        raise InputError("an anchor's height needs a 3-D region, such as box: [10, 10, 3]")
    if spots.shape[1] < site.dim:
        heights = heights or mounts.usual_heights(coverage.scenario, given, site.high[2])
        spots = np.array([[*spot, z] for spot in spots for z in heights])
    return np.unique(spots, axis=0)


class _Search:
    """Exchanges one anchor at a time for the best of the spots, until none of them moves."""

    def __init__(self, coverage: Coverage, given: Array, spots: Array) -> None:
        self._coverage, self._given, self._spots = coverage, given, spots
        self._fixed, self._each = coverage.of(given), coverage.of_each(spots)
        # A spot changes only the points that hear it.
        self._spot, self._point = np.nonzero(self._each.heard)
        self._links = self._each.at((self._spot, self._point))

    def best(self, add: int, rng: np.random.Generator) -> Array:
        """From no anchors at all, and from random layouts."""
        starts: list[list[int]] = [[]]
        starts += [
            rng.choice(len(self._spots), add).tolist() for _ in range(_ANCHORS_TO_TRY // add - 1)
        ]
        layouts = [self._improved(start, add) for start in starts]
        chosen = min(layouts, key=lambda layout: self._costs(self._sums(layout)).sum())
        return self._spots.take(sorted(chosen), axis=0)

    def _improved(self, chosen: list[int], add: int) -> list[int]:
        while len(chosen) < add:
            chosen = [*chosen, self._next_to(chosen)]
        unmoved = 0
        for _ in range(_MOST_ROUNDS * add):
            oldest, *rest = chosen
            chosen = [*rest, self._next_to(rest)]
            unmoved = unmoved + 1 if chosen[-1] == oldest else 0
            if unmoved == add:
                break
        return chosen

    def _next_to(self, chosen: list[int]) -> int:
        """The spot that adds most to those chosen."""
        sums = self._sums(chosen)
        after = self._costs(sums.at(self._point).plus(self._links))
        change = np.bincount(self._spot, after - self._costs(sums)[self._point], len(self._spots))
        taken = np.vstack([self._given, self._spots[chosen]])
        gaps = np.linalg.norm(self._spots[:, None] - taken, axis=2).min(axis=1, initial=np.inf)
        free = gaps > min(_LEAST_SPACING * self._coverage.site.diagonal, gaps.max() / 2)
        if not free.any():
            raise InputError(f"only {len(set(chosen))} spots are free for anchors; add fewer")
        return int(np.where(free, change, np.inf).argmin())

    def _sums(self, chosen: list[int]) -> Sums:
        return self._fixed.plus(self._each.at(chosen).total())

    def _costs(self, sums: Sums) -> Array:
        """Each point's error, up to one that is useless. An ambiguous fix costs that much more, and
        no fix more again. There, each anchor that is heard is a step toward one."""
        squares, ambiguous = self._coverage.judge(sums)
        errors = np.sqrt(squares.sum(axis=-1)) / (_USELESS_ERROR * self._coverage.site.diagonal)
        no_fix = 2 + 1 / (1 + sums.heard)
        return np.asarray(np.where(np.isnan(errors), no_fix, errors.clip(max=1) + ambiguous))
