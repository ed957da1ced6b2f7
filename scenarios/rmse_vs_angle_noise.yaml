# Which Super MDS kernel should I use, and what does weighting buy?
title: Super MDS kernels, with ranges good to 0.2 m
seed: 1
trials: 500
region: {box: [10, 10]}
anchors: {at: [[0, 0], [10, 0], [10, 10], [0, 10]]}
sources: {count: 16}
measurements:
  range: {sigma: 0.2, law: gamma}
  edge_angles: {bound_deg: 20, pairs: all}
sweep:
  measurements.edge_angles.bound_deg: [10, 20, 40, 60, 80]
solvers:
  - classical_mds
  - {super_mds: {kernel: reduced, weighted: false, label: reduced}}
  - {super_mds: {kernel: mrc, steps: 1, weighted: false, label: one step of mrc}}
  - {super_mds: {kernel: full, weighted: false, label: full}}
  - {super_mds: {kernel: complex, weighted: false, label: complex}}
  - {super_mds: {kernel: complex, label: weighted complex}}
