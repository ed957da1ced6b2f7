# How much do walls hurt, and what does it buy to hand the solver the floor plan?
# Each wall adds a delay of its own to every link that crosses it.
title: An L-shaped floor with walls and a lift shaft
seed: 1
trials: 200
region:
  polygon: [[0, 0], [24, 0], [24, 10], [12, 10], [12, 18], [0, 18]]
  holes: [[[5, 5], [8, 5], [8, 8], [5, 8]]]
  walls: [[[16, 0], [16, 7]], [[0, 12], [8, 12]]]
  wall_delay: [0, 0.5]
anchors: {count: 6, layout: corners}
sources: {count: 24}
links: {radius: 14}
measurements:
  range: {sigma: 0.1}
sweep:
  region.wall_delay.1: [0, 0.25, 0.5, 1, 2]
  assume.walls: [false, true]
solvers: [classical_mds, smacof, ml]
