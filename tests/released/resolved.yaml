title: Written by 0.1.0
seed: 3
trials: 20
region:
  box: [10.0, 8.0]
  holes: []
  walls: []
anchors: {count: 4, layout: corners, clusters: 3, sigma: 0.0}
sources: {count: 5, layout: uniform, clusters: 3, known_height: false}
links: {loss: 0.0, through_walls: true}
measurements:
  range: {sigma: 0.1, law: gaussian, path: straight}
  aoa: {sigma_deg: 3.0, frame: local, at: all, elevation: true, anchor_headings: unknown}
assume: {region: false, link_radius: false}
sweep:
  measurements.range.sigma: [0.05, 0.2]
solvers:
- smacof
- super_mds: {kernel: reduced}
- ml: {loss: squared}
versions:
  locmds: '0.1.0'
  python: '3.11.7'
  numpy: '2.4.6'
  scipy: '1.17.1'
  numba: '0.68.1'
  shapely: '2.2.0'
