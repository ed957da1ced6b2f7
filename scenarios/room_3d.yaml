# How well can ranges alone place nodes in a room that is only 3 m high?
title: A 10 x 10 x 3 m room, ranges only
seed: 1
trials: 1000
region: {box: [10, 10, 3]}
anchors: {at: [[0, 0, 0], [10, 0, 3], [10, 10, 0], [0, 10, 3]]}
sources: {count: 16}
measurements:
  range: {sigma: 0.1}
sweep:
  measurements.range.sigma: [0.02, 0.05, 0.1, 0.2, 0.3]
solvers: [classical_mds, smacof, ml]
