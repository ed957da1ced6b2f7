"""Find the wrong anchors of each trial, and solve it again with them mended."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.core.estimate import AnchorFault, Estimates
from locmds.inference.anchors.evidence import Evidence, Weighed
from locmds.inference.anchors.faults import Fault, Hypothesis, accused, mended
from locmds.inference.anchors.screening import screen
from locmds.inference.anchors.suspects import FALSE_ALARM, innocence
from locmds.inference.sample import among, surroundings
from locmds.inference.verdicts import judge
from locmds.models.odds import AS_GOOD
from locmds.search.modes import Modes

Solve = Callable[[Batch], Estimates]

_SUSPECTS = 8  # anchors that are tried together; the rest wait for the next round
_ROUNDS = 5  # each costs a solve of the whole network
_AROUND_EACH = 30  # nodes in the sample: they place an anchor to about a third of a sigma
_SHORTLIST = 4  # hypotheses that get the full fit
_ROUGHNESS = 3 * AS_GOOD  # by how much a rough fit may misjudge one


def with_anchors_checked(batch: Batch, solve: Solve) -> Estimates:
    """What `solve` finds, with the faults of anchors mended in the trials that have some."""
    found = solve(batch)
    if batch.geodesic:  # each hypothesis would cost many searches of the surface
        return found
    for trial in np.flatnonzero(_suspicious(batch, _innocence(found))):
        if batch.trials == 1:
            return _checked(batch, found, solve)
        one = batch.take(slice(trial, trial + 1))
        found.put(slice(trial, trial + 1), _checked(one, solve(one), solve))
    return found


def _innocence(found: Estimates) -> Array:
    return innocence(found.solution.batch, found.solution.model, found.solution.fit)


def _suspicious(batch: Batch, chances: Array) -> Array:
    """(trials,). With no source to find, checking the anchors is all that there is to do."""
    return np.asarray(chances.min(axis=1) < (np.inf if batch.is_anchor.all() else FALSE_ALARM))


def _checked(batch: Batch, found: Estimates, solve: Solve) -> Estimates:
    """One trial. Each round mends the worst faults, which may have hidden others."""
    faults, rivals, modes = list[Fault](), list[Hypothesis](), [Modes.none(batch.dim)]
    for _ in range(_ROUNDS):
        chances = _innocence(found)
        chances[0, accused(faults)] = np.inf
        if not _suspicious(batch, chances)[0]:
            break
        suspects = np.argsort(chances[0], kind="stable")[:_SUSPECTS]
        (best, found), *others = _contenders(found, suspects[chances[0, suspects] < np.inf], solve)
        modes += [_as_modes(found, other, each.score - best.score) for each, other in others]
        if not best.faults:
            break
        faults += best.faults
        rivals += [each.faults for each, _ in others]
    if modes[1:]:
        solved, model, fit, own = found.solution
        found = judge(solved, model, fit, Modes.joined(own, *modes))
    other, elsewhere = found.other.copy(), accused(faults, "moved") + accused(faults, "swapped")
    other[0, elsewhere] = found.positions[0, elsewhere]
    return replace(found, other=other, faults=_named(faults, rivals))


def _contenders(found: Estimates, suspects: Array, solve: Solve) -> list[tuple[Weighed, Estimates]]:
    """The hypothesis to report, then those that are as good, each with its estimates."""
    batch = found.solution.batch
    nodes = surroundings(batch, suspects, _AROUND_EACH)
    evidence = Evidence(among(batch, nodes))
    is_whole = evidence.batch is batch
    shortlist = _shortlist(screen(evidence, sorted(nodes.searchsorted(suspects).tolist())))
    if not shortlist:
        return [(Weighed(0.0, (), ()), found)]
    null = _fitted(evidence, (), found if is_whole else solve(evidence.batch))
    fits = [_fitted(evidence, each, solve(mended(evidence.batch, each))) for each in shortlist]
    fits = sorted((fit for fit in fits if all(fit[0].gross)), key=lambda fit: fit[0].score)
    # An anchor is blamed only beyond doubt. Short of that, its fault is a rival.
    blamed = bool(fits) and fits[0][0].score < null[0].score - AS_GOOD
    fits = fits if blamed else [null, *fits]
    fits = [fit for fit in fits if fit[0].score < fits[0][0].score + AS_GOOD]
    if is_whole:
        return fits
    in_whole = [each._replace(faults=_renumbered(each.faults, nodes)) for each, _ in fits]
    return [(each, solve(mended(batch, each.faults)) if each.faults else found) for each in in_whole]


def _shortlist(ranked: list[Weighed]) -> list[Hypothesis]:
    """None if the best explanation needs no gross fault."""
    if not any(ranked[0].gross):
        return []
    gross = [each for each in ranked if all(each.gross)]
    close = [each.faults for each in gross if each.score < gross[0].score + _ROUGHNESS]
    return [faults for faults in close if faults][:_SHORTLIST]


def _fitted(evidence: Evidence, faults: Hypothesis, found: Estimates) -> tuple[Weighed, Estimates]:
    model, setting = found.solution.model, found.solution.fit.setting
    positions = model.given.layout.positions(setting.state)[0]
    placed = (f if f.place is None else f._replace(place=positions[f.anchors[0]]) for f in faults)
    return evidence.weigh(tuple(placed), evidence.misses(model, setting)[0]), found


def _renumbered(faults: Hypothesis, nodes: Array) -> Hypothesis:
    return tuple(f._replace(anchors=tuple(nodes[list(f.anchors)].tolist())) for f in faults)


def _as_modes(best: Estimates, rival: Estimates, excess: float) -> Modes:
    """Where a rival hypothesis puts each source."""
    gaps = (rival.positions - best.positions)[0]
    nodes = np.flatnonzero(np.isfinite(gaps).all(axis=1) & ~best.solution.batch.is_anchor)
    ones = np.ones(len(nodes))
    return Modes(0 * nodes, nodes, gaps[nodes], max(excess, 0) * ones, ones, ones == 0)


def _named(faults: list[Fault], rivals: list[Hypothesis]) -> tuple[AnchorFault, ...]:
    """The faults that were mended, and then those that only a rival has."""
    held = [fault[:2] for fault in faults]
    possible = dict.fromkeys([*held, *(fault[:2] for each in rivals for fault in each)])
    return tuple(AnchorFault(*fault, mended=fault in held) for fault in possible)
