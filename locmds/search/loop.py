"""The one loop that tries what proposers suggest: it moves to what is better, and remembers what
is about as good. The problem's cost must be in units of chi-square."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, permutations
from typing import NamedTuple

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.models.odds import AS_GOOD
from locmds.numerics import trees
from locmds.numerics.levenberg import Minimum
from locmds.problem.minimise import around, minimise, with_best_offsets
from locmds.problem.problem import Problem
from locmds.search.crowding import Spacing
from locmds.search.modes import MOVED, Rivals
from locmds.starts.traits import traits_of

BETTER = -1e-3  # chi-square: about the minimiser's own tolerance
LARGE = 300  # nodes, from which a change is tried on its surroundings alone
_LARGE_WITH_GEODESICS = 50  # each costs a search of the surface
_ROUNDS = 9  # neighbours move in turns, so a chain of flips takes several
_STEPS = 50  # by which a descent has shown where it leads


class Proposal(NamedTuple):
    trials: Array
    positions: Array  # (trials, n, d) to descend from
    whole: bool = False  # whether the change may reach far beyond the nodes that it moves


class Search:
    """Some trials, as proposals are tried on them."""

    def __init__(self, batch: Batch, problem: Problem, minimum: Minimum, tried: Rivals) -> None:
        self.batch, self.problem, self.layout = batch, problem, problem.layout
        self.state, self.cost = minimum.state.copy(), minimum.cost
        self.traits = traits_of(batch)
        self.spacing = Spacing.of(problem, self.state, self.traits.may_fold)
        self.rivals = Rivals.none(batch.known.shape)  # of this state, as proposers find them
        self.tried = tried  # from moves, which in a fold are not always found from their other end
        self.gain = np.zeros(batch.known.shape[:2])  # of each node's region, by the last proposal
        self.improved = np.zeros(batch.trials, bool)
        self._large = self.layout.nodes > (_LARGE_WITH_GEODESICS if batch.geodesic else LARGE)

    @property
    def positions(self) -> Array:
        return self.layout.positions(self.state)

    def together(self, streams: Iterable[Iterator[Proposal]]) -> Iterator[Proposal]:
        """From a stream for each trial, the next proposals of them all as one batch."""
        if self._large:  # each trial has its own surroundings
            yield from chain.from_iterable(streams)
            return
        while offers := {stream: offer for stream in streams if (offer := next(stream, None))}:
            streams = list(offers)
            trials, positions, _ = zip(*offers.values(), strict=True)
            yield Proposal(np.concatenate(trials), np.concatenate(positions), whole=True)

    def compare(self, proposal: Proposal, margin: float = np.inf) -> tuple[Array, Array, Array]:
        """The minimum below a proposal; for each node (trials, n) how much more it costs, over the
        independent region that holds the node; and the number of that region. A region that
        will cost over `margin` more is not followed to its end."""
        problem, state = self.problem.take(proposal.trials), self.state[proposal.trials]
        start = state.copy()
        self.layout.positions(start)[:] = proposal.positions
        if self._large and len(state) == 1 and not proposal.whole:
            problem = around(problem, self.layout.positions(start != state)[0].any(axis=1))
        before, part = minimise(problem, state, steps=1).cost, problem.layout.node_part
        found = minimise(problem, with_best_offsets(problem, start), _STEPS, bar=before + margin)
        change = found.cost - before
        return found.state, np.where(part >= 0, change[:, part], 0.0), part

    def attempt(self, proposal: Proposal) -> None:
        """Take the regions that the proposal improves, once their crowding is counted."""
        trials, layout = proposal.trials, self.layout
        other, excess, part = self.compare(proposal, AS_GOOD)
        problem, state = self.problem.take(trials), self.state[trials]
        here, there = layout.positions(state), layout.positions(other)
        moved = np.linalg.norm(there - here, axis=2) > MOVED * problem.size
        penalty = self.spacing.take(trials).penalty(
            problem, state, there, np.where(moved, part, -1)
        )
        by_part = np.zeros((len(trials), part.max() + 2))
        lane, node = np.nonzero(moved)
        by_part[lane, part[node]] = penalty[lane, node]
        better = excess + by_part[:, part] < BETTER
        if self.traits.may_fold:
            self.tried.record(trials, here, there, excess, better, problem.size)
        here[better] = there[better]
        self.state[trials], self.gain[trials] = with_best_offsets(problem, state), -excess * better
        self.improved[trials] |= better.any(axis=1)


Proposer = Callable[[Search], Iterator[Proposal]]


def search(
    batch: Batch,
    problem: Problem,
    minimum: Minimum,
    proposers: Sequence[Proposer],
    earlier: Rivals | None = None,
    rounds: int = _ROUNDS,
) -> tuple[Minimum, Rivals]:
    """The best minimum within the proposers' reach, and its rivals, `earlier` ones too."""
    trials, shape = np.arange(batch.trials), batch.known.shape
    best, rivals = trees.take(minimum, trials), Rivals.none(shape)
    tried = trees.take(earlier, trials) if earlier else Rivals.none(shape)
    for _ in range(rounds):
        current = Search(batch, problem, trees.take(best, trials), trees.take(tried, trials))
        for proposer in proposers:
            for proposal in proposer(current):
                current.attempt(proposal)
        trees.put(rivals, trials, current.rivals)
        trees.put(tried, trials, current.tried)
        if not len(going := np.flatnonzero(current.improved)):
            break
        trials, batch, problem = trials[going], batch.take(going), problem.take(going)
        trees.put(best, trials, minimise(problem, current.state[going]))
    rivals.merge(tried, problem.layout.positions(best.state))
    return best, rivals


def best_among_neighbours(problem: Problem, merit: Array) -> Array:
    """The nodes (trials, n) that gain by a move, and more than any that they are linked to."""
    links, gains, best = problem.layout.members, merit < BETTER, merit.copy()
    if gains.any():
        trial, row = np.nonzero((problem.weight > 0) & (gains[:, links].sum(axis=2) > 1))
        for near, far in permutations(links[row].T, 2):
            np.minimum.at(best, (trial, near), merit[trial, far])
    return np.asarray(gains & (merit <= best))
