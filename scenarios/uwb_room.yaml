# What does a microcontroller lose against the bound? Also a site for `locmds plan`.
title: One tag in an L-shaped room
seed: 1
trials: 2000
region:
  polygon: [[0, 0], [14, 0], [14, 6], [6, 6], [6, 12], [0, 12]]
  height: 3
anchors: {at: {1A01: [3, 0, 2.5], 1A02: [14, 0, 2.5], 1A03: [6, 6, 0.3], 1A04: [0, 12, 2.5]}}
sources: {count: 1, z: 1, known_height: true}
links: {through_walls: false}
measurements:
  range: {sigma: 0.1}
sweep:
  measurements.range.sigma: [0.01, 0.03, 0.1]
solvers:
  - {embedded: {quantum: 0.1, max_steps: 5, label: "embedded, rounded to 0.1 m, 5 steps"}}
  - embedded
  - ml
