"""Deformable attention as models write it for PyTorch and export it: a sum of grid samples."""

import torch
from torch.nn.functional import grid_sample


def grid_sample_form(value, shapes, locations, weights):
    images, _, heads, channels = value.shape
    levels = value.permute(0, 2, 3, 1).split([height * width for height, width in shapes], dim=3)
    grids = (2 * locations - 1).transpose(1, 2).flatten(0, 1)
    samples = [
        grid_sample(level.reshape(-1, channels, *shape), grids[:, :, index], align_corners=False)
        for index, (level, shape) in enumerate(zip(levels, shapes, strict=True))
    ]
    shares = weights.transpose(1, 2).flatten(0, 1).flatten(2)[:, None]
    sums = (torch.cat(samples, dim=3) * shares).sum(dim=3)
    return sums.reshape(images, heads * channels, -1).transpose(1, 2)
