"""What is left of each reading of one solved network."""

from typing import NamedTuple

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.core.convert import Conversion
from locmds.core.estimate import Estimates
from locmds.core.network import Network
from locmds.inference.anchors.faults import all_misses
from locmds.inference.returned import misses_of
from locmds.inference.verdicts import Solution
from locmds.models.geometry import wrap
from locmds.models.kinds import KINDS
from locmds.models.signal import per_neper
from locmds.problem.build import likelihood, path_loss_guess, spans, state_of


class Residuals(NamedTuple):
    """By row of the problem."""

    misses: Array  # the reading less its prediction and the shared errors
    trusts: Array  # its weight over that of a good reading

    @classmethod
    def of(cls, given: Batch, solution: Solution) -> "Residuals":
        """`given` has the readings of faulty anchors too."""
        model, setting = solution.model, solution.fit.setting
        unmended = model.given if model.present.all() else likelihood(given)
        good = np.where(model.present, model.core(setting).weight, 1)
        return cls(
            all_misses(unmended, model, setting)[0], (model.problem(setting).weight / good)[0]
        )

    @classmethod
    def at(cls, given: Batch, used: Batch, found: Estimates) -> "Residuals":
        """Of the readings as they came, at the positions of a solver that trusts all it `used`."""
        problem, elsewhere = likelihood(given), given.is_anchor[:, None] & np.isfinite(found.other)
        positions = np.where(elsewhere, found.other, found.positions)
        state = state_of(problem, given, np.nan_to_num(positions), found.heading)
        lost = np.isnan(positions[0, problem.layout.members, 0]).any(axis=1)
        trusts = np.concatenate([readings.present[0] for readings in used.readings.values()])
        return cls(np.where(lost, np.nan, misses_of(problem, state)[0]), trusts.astype(float))


def residual_table(
    network: Network, conversion: Conversion, residuals: Residuals
) -> dict[str, Array]:
    """A row per reading of the network."""
    batch, (misses, trusts), pieces = conversion.batch, residuals, []
    rows_of = spans(batch)
    for kind, (rows, pool, kept) in conversion.origins.items():
        miss, trust, readings = misses[rows_of[kind]], trusts[rows_of[kind]], batch.readings[kind]
        if kind == "rss":
            miss = -miss * per_neper(path_loss_guess(batch)[1])
        elif readings.clock is not None:
            miss = miss - miss[-readings.clock.max() - 1 :][readings.clock]
        value = network.readings[kind][rows]
        residual = value - readings.value[0, pool] + miss[pool]
        residual = wrap(residual) if KINDS[kind].model.angular else residual
        pieces.append((rows, np.full(len(rows), kind, object), value, residual, trust[pool] * kept))
    link, kinds, value, residual, weight = map(np.concatenate, zip(*pieces, strict=True))
    order = np.argsort(link, kind="stable") if pieces[1:] else slice(None)
    names = np.fromiter(network.ids, object)[network.links[link]]
    table = {} if network.epoch is None else {"epoch": np.fromiter(network.epoch, object)[link]}
    table |= {"link": link, "from": names[:, 0], "to": names[:, 1], "kind": kinds}
    table |= {"reading": value, "residual": residual, "weight": weight}
    return {name: column[order] for name, column in table.items()}
