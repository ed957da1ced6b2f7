"""Find the wrong anchors of each trial, and solve it again with them mended."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.core.estimate import AnchorFault, Estimates
from locmds.inference.anchors.evidence import Evidence, Weighed, price_of_shared_errors
from locmds.inference.anchors.faults import Fault, Hypothesis, accused, all_misses, mended
from locmds.inference.anchors.screening import screen
from locmds.inference.anchors.suspects import Suspicion, suspicion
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


class _Screened(NamedTuple):
    nodes: Array  # of the sample
    evidence: Evidence
    shortlist: list[Hypothesis]  # in the sample's numbers


def with_anchors_checked(found: Estimates, solve: Solve) -> Estimates:
    """The estimates, with the faults of anchors mended in the trials that have some. `solve` takes
    one trial's anchors on trust."""
    batch = found.solution.batch
    if batch.geodesic:  # each hypothesis would cost many searches of the surface
        return found
    doubtful, chances = _suspicion(found, [])
    if batch.trials == 1:
        return _checked(found, solve) if doubtful[0] else found
    for trial in np.flatnonzero(doubtful):
        one = batch.take(slice(trial, trial + 1))
        if _screened(one, chances[trial]).shortlist:
            found.put(slice(trial, trial + 1), _checked(solve(one), solve))
    return found


def _suspicion(found: Estimates, spared: list[int]) -> Suspicion:
    batch, model, fit, _ = found.solution
    return suspicion(batch, model, fit, spared)


def _checked(found: Estimates, solve: Solve) -> Estimates:
    """One trial. Each round mends the worst faults, which may have hidden others."""
    faults, rivals, modes = list[Fault](), list[Fault](), list[Modes]()
    for _ in range(_ROUNDS):
        doubtful, chances = _suspicion(found, accused(faults))
        if not doubtful[0]:
            break
        screened = _screened(found.solution.batch, chances[0])
        if not screened.shortlist:
            break
        (best, found), *others = _contenders(found, screened, solve)
        modes += [_as_modes(found, other, each.score - best.score) for each, other in others]
        faults += best.faults
        rivals += [fault for each, _ in others for fault in _alternatives(best.faults, each.faults)]
        if not best.faults:
            break
    if modes:
        solved, model, fit, own = found.solution
        found = judge(solved, model, fit, Modes.joined(own, *modes))
    other, elsewhere = found.other.copy(), accused(faults, "moved") + accused(faults, "swapped")
    other[0, elsewhere] = found.positions[0, elsewhere]
    return replace(found, other=other, faults=_named(faults, rivals))


def _screened(batch: Batch, chances: Array) -> _Screened:
    """The shortlist is empty if the best explanation needs no gross fault."""
    suspects = np.argsort(chances, kind="stable")[:_SUSPECTS]
    suspects = np.sort(suspects[np.isfinite(chances[suspects])])
    nodes = surroundings(batch, suspects, _AROUND_EACH)
    evidence = Evidence(among(batch, nodes))
    ranked = screen(evidence, nodes.searchsorted(suspects).tolist())
    if not any(min(ranked, key=lambda each: each.score).gross):
        return _Screened(nodes, evidence, [])
    gross = [each for each in ranked if each.faults and all(each.gross)]
    close = [each.faults for each in gross if each.rank < gross[0].rank + _ROUGHNESS]
    # Walls make a rough fit prefer two moves to the swap that they amount to.
    moved = set(accused(gross[0].faults, "moved")) if gross else set()
    swaps = [each.faults for each in gross[len(close) :] if set(accused(each.faults)) == moved]
    swaps = [faults for faults in swaps if accused(faults, "swapped")]
    return _Screened(nodes, evidence, close[:_SHORTLIST] + swaps[:1])


def _contenders(
    found: Estimates, screened: _Screened, solve: Solve
) -> list[tuple[Weighed, Estimates]]:
    """The hypothesis to report, then those that are as good, each with its estimates."""
    batch, (nodes, evidence, shortlist) = found.solution.batch, screened
    is_whole = len(nodes) == batch.nodes
    null = _fitted(evidence, (), found if is_whole else solve(evidence.batch))
    fits = [_fitted(evidence, each, solve(mended(evidence.batch, each))) for each in shortlist]
    fits = [null, *(fit for fit in fits if all(fit[0].gross))]
    fits.sort(key=lambda fit: fit[0].rank)
    fits = [fit for fit in fits if fit[0].score < fits[0][0].score + AS_GOOD]
    if is_whole:
        return fits
    in_whole = [each._replace(faults=_renumbered(each.faults, nodes)) for each, _ in fits]
    return [
        (each, solve(mended(batch, each.faults)) if each.faults else found) for each in in_whole
    ]


def _fitted(evidence: Evidence, faults: Hypothesis, found: Estimates) -> tuple[Weighed, Estimates]:
    """The hypothesis under the full fit."""
    _, model, fit, _ = found.solution
    state, misses = fit.setting.state[0], all_misses(evidence.problem, model, fit.setting)[0]
    positions = model.given.layout.positions(state)
    placed = (f if f.place is None else f._replace(place=positions[f.anchors[0]]) for f in faults)
    weighed = evidence.weigh(tuple(placed), state, misses)
    return weighed._replace(score=weighed.score + price_of_shared_errors(model, fit)), found


def _renumbered(faults: Hypothesis, nodes: Array) -> Hypothesis:
    return tuple(f._replace(anchors=tuple(nodes[list(f.anchors)].tolist())) for f in faults)


def _as_modes(best: Estimates, rival: Estimates, excess: float) -> Modes:
    """Where a rival hypothesis puts each source."""
    gaps = (rival.positions - best.positions)[0]
    nodes = np.flatnonzero(np.isfinite(gaps).all(axis=1) & ~best.solution.batch.is_anchor)
    ones = np.ones(len(nodes))
    return Modes(0 * nodes, nodes, gaps[nodes], max(excess, 0) * ones, ones == 0)


def _alternatives(best: Hypothesis, rival: Hypothesis) -> Hypothesis:
    """The faults of a rival that could take the place of the best's, or of none."""
    held = {fault[:2] for fault in best}
    only_adds = bool(held) and held <= {fault[:2] for fault in rival}
    return () if only_adds else tuple(fault for fault in rival if fault[:2] not in held)


def _named(faults: list[Fault], rivals: list[Fault]) -> tuple[AnchorFault, ...]:
    held = [fault[:2] for fault in faults]
    possible = dict.fromkeys(fault[:2] for fault in faults + rivals)
    return tuple(AnchorFault(*fault, mended=fault in held) for fault in possible)
