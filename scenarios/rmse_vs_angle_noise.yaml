# Which Super MDS kernel should I use, and what does weighting buy?
title: Super MDS kernels, with ranges good to 0.3 m
seed: 1
trials: 1000
region: {box: [10, 10]}
anchors: {at: [[0, 0], [10, 0], [10, 10], [0, 10]]}
sources: {count: 16}
measurements:
  range: {sigma: 0.3}
  aoa: {sigma_deg: 5, frame: common}
sweep:
  measurements.aoa.sigma_deg: [1, 2, 5, 10, 20]
solvers:
  - {super_mds: {kernel: reduced, weighted: false, label: "reduced, unweighted"}}
  - {super_mds: {kernel: reduced, label: "reduced, weighted"}}
  - {super_mds: {kernel: full, weighted: false, label: "full, unweighted"}}
  - {super_mds: {kernel: full, label: "full, weighted"}}
  - {super_mds: {kernel: complex, weighted: false, label: "complex, unweighted"}}
  - {super_mds: {kernel: complex, label: "complex, weighted"}}
  - ml
