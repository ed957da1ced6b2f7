# A site from the file of its floor plan. How much does the loss in its walls cost?
title: One tag in an office, by signal strength
seed: 1
trials: 1000
region: {walls: office.wkt, height: 2.8, wall_loss_db: 3}
anchors:
  at: {NW: [0.1, 19.9, 2.5], SW: [0.1, 0.1, 2.5], SE: [27.9, 0.1, 2.5], E: [27.9, 11.9, 2.5]}
sources: {count: 1, z: 1, known_height: true}
measurements:
  rss: {sigma_db: 2}
sweep:
  region.wall_loss_db: [0, 1, 2, 3, 5]
