# Sensors on a storage tank: how much does knowing the shell help?
title: Straight ranges on a sphere of radius 10 m
seed: 1
trials: 200
region: {surface: {sphere: 10}}
anchors: {count: 6, layout: grid}
sources: {count: 30}
links: {radius: 14}
measurements:
  range: {sigma: 0.1}
sweep:
  measurements.range.sigma: [0.01, 0.03, 0.1, 0.3]
solvers: [{ml: {space: free}}, gmds]
