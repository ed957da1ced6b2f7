# What does it cost to treat hills as flat, or to ignore the map?
title: Straight ranges on the Jacksboro fault
seed: 1
trials: 100
region:
  surface: {file: sample_terrain, window: [9000, 9000, 11500, 11500]}
anchors: {count: 6, layout: grid}
sources: {count: 30}
links: {radius: 2500, line_of_sight: 150}
measurements:
  range: {sigma: 1}
sweep:
  measurements.range.sigma: [0.3, 1, 3, 10]
solvers: [{ml: {space: flat}}, {ml: {space: free}}, gmds]
