# How many of the angles between edges can Super MDS do without?
title: Erased angles, with 90 % of errors within 30°
seed: 1
trials: 300
region: {box: [10, 10]}
anchors: {at: [[0, 0], [10, 0], [10, 10], [0, 10]]}
sources: {count: 16}
measurements:
  range: {sigma: 0.2, law: gamma}
  edge_angles: {bound_deg: 30, pairs: all, erasure: 0.3}
sweep:
  measurements.edge_angles.erasure: [0, 0.3, 0.5, 0.7, 0.8, 0.9]
solvers:
  - classical_mds
  - {super_mds: {kernel: full, weighted: false, label: full}}
  - {super_mds: {kernel: complex, weighted: false, label: complex}}
  - {super_mds: {kernel: complex, label: weighted complex}}
