"""grid_sampler and the deformable convolutions, against PyTorch and torchvision."""

import numpy as np
import pytest
import torch
import torchvision
from torch.nn.functional import grid_sample

from support.cases import Case, assert_close
from support.random_cases import random_case
from support.runners import SessionRunner


@pytest.mark.parametrize("seed", range(40))
def test_grid_sampler_equals_grid_sample(seed):
    case = random_case("grid_sampler", seed, channel_counts=[1, 20])
    interpolation, padding, aligned = case.attributes.values()
    want = torch.grid_sampler(
        *map(torch.from_numpy, case.inputs), interpolation, padding, bool(aligned)
    )
    assert_close(SessionRunner().forward(case)[0], want)


def test_the_grid_of_detr3d():
    """It divides by a depth of at least 1e-5, so the points behind a camera lie very far out."""
    torch.manual_seed(0)
    x, points = (
        torch.randn(6, 16, 29, 50),
        torch.randn(6, 900, 1, 3) * torch.tensor([3e4, 3e4, 5e4]),
    )
    grid = points[..., :2] / points[..., 2:].clamp(min=1e-5)
    assert (grid.abs() > 2**30).float().mean() > 0.2
    attributes = {"interpolation_mode": 0, "padding_mode": 0, "align_corners": 0}
    (got,) = SessionRunner().forward(Case("grid_sampler", attributes, [x.numpy(), grid.numpy()]))
    assert_close(got, grid_sample(x, grid, align_corners=False))


@pytest.mark.parametrize("seed", range(20))
def test_the_convolution_equals_torchvisions(seed):
    case = random_case("MMCVModulatedDeformConv2d", seed)
    (got,) = SessionRunner().forward(case)
    x, offset, mask, *parameters = map(torch.from_numpy, case.inputs)

    def leading(tensor):
        shape = tensor.shape[1], *got.shape[2:]
        return tensor.flatten(1)[:, : np.prod(shape)].unflatten(1, shape)

    settings = {name: case.attributes[name] for name in ("stride", "padding", "dilation")}
    want = torchvision.ops.deform_conv2d(
        x, leading(offset), *parameters, **settings, mask=leading(mask)
    )
    assert_close(got, want)
