# What does tracking gain over single fixes? Two tags walk an office, and a tenth of the packets is lost.
title: Two tags in an office
seed: 1
trials: 20
region: {walls: office.wkt}
anchors:
  at: [[0.5, 0.5], [13, 1.5], [27.5, 0.5], [27.5, 11.5], [15.5, 19.5], [0.5, 19.5], [1, 10], [12, 9]]
sources: {at: [[4, 8.5], [22, 8.5]]}
motion: {duration: 60, speed: 1}
links: {loss: 0.1}
measurements:
  range: {sigma: 0.15}
sweep:
  motion.rate: [1, 2, 5, 10]
solvers: [ml, filter, smoother]
