# Acoustic sensors on a pipe, whose waves run along the wall.
title: Geodesic ranges on a pipe, 1 m across and 3 m long
seed: 1
trials: 200
region: {surface: {cylinder: [0.5, 3]}}
anchors: {count: 6, layout: grid}
sources: {count: 24}
links: {radius: 1.5}
measurements:
  range: {sigma: 0.01, path: geodesic}
sweep:
  measurements.range.sigma: [0.001, 0.003, 0.01, 0.03]
solvers: [{ml: {space: free}}, gmds]
