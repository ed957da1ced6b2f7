# How close does each method come to the bound as the ranges get noisier?
# classical_mds and smacof use the ranges alone, so they have a bound of their own.
title: Ranges and 5° bearings, 16 sources in 10 x 10 m
seed: 1
trials: 1000
region: {box: [10, 10]}
anchors: {at: [[0, 0], [10, 0], [10, 10], [0, 10]]}
sources: {count: 16}
measurements:
  range: {sigma: 0.1}
  aoa: {sigma_deg: 5, frame: common}
sweep:
  measurements.range.sigma: [0.03, 0.1, 0.3, 1]
solvers: [classical_mds, smacof, super_mds, ml]
