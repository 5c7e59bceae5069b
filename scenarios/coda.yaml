version: 1
kind: coda
name: coda
description: Distill labelled images to a few for each class, by steering a diffusion model toward dense regions.

data: digits              # or a folder with one sub-folder per class, or an npz file
size: 16
per_class: 10
# generator: stabilityai/stable-diffusion-xl-base-1.0    # without one, a small stand-in is fitted
discovery:
  reduction: umap         # pca spares a minute or two of compiling
  min_cluster_size: 10
