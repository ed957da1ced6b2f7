# Is one anchor enough when every node has a compass?
title: One anchor, with ranges good to 0.2 m
seed: 1
trials: 1000
region: {box: [10, 10]}
anchors: {at: [[5, 5]]}
sources: {count: 16}
measurements:
  range: {sigma: 0.2}
  aoa: {sigma_deg: 5, frame: common}
sweep:
  measurements.aoa.sigma_deg: [1, 2, 5, 10, 20]
solvers: [{super_mds: {kernel: reduced}}, super_mds, ml]
