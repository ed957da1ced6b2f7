# What does it cost when no node knows which way it faces?
title: Bearings with and without a compass
seed: 1
trials: 1000
region: {box: [10, 10]}
anchors: {at: [[0, 0], [10, 0], [10, 10], [0, 10]]}
sources: {count: 16}
measurements:
  range: {sigma: 0.3}
  aoa: {sigma_deg: 5, frame: local}
sweep:
  measurements.aoa.sigma_deg: [1, 2, 5, 10, 20]
  measurements.aoa.frame: [common, local]
solvers: [smacof, super_mds, ml]
