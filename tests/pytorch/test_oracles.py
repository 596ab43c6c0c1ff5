"""Values and gradients against PyTorch's and torchvision's own, on pixels and between them.

Corner pooling is in test_autograd.py. The golden files hold the slopes of mmcv and of R-FCN.
"""

import math

import pytest
import torch
import torchvision
from torch.nn import functional

from ortops import export as ops

SIDE = 65  # Positions on a map of 2^k + 1 pixels reach grid_sample without rounding.
BINS, SAMPLES, COUNT = 4, 2, 6


@pytest.fixture(params=[True, False], ids=["on pixels", "between pixels"])
def on_pixels(request):
    torch.manual_seed(0)
    return request.param


def random_map(side=SIDE):
    return torch.randn(1, 5, side, side, dtype=torch.float64, requires_grad=True)


def squares(on_pixels):
    """Centres and sides whose samples lie on pixels, if asked, and stay inside the map."""
    jitter = torch.rand(COUNT, 3, dtype=torch.float64) * (not on_pixels)
    centres = torch.randint(24, 40, (COUNT, 2)) + 0.5 + jitter[:, :2]
    return centres, BINS * SAMPLES * torch.tensor([[1], [3]]).repeat(COUNT // 2, 1) + jitter[:, 2:]


def indexed(*columns):
    return torch.cat([torch.zeros(len(columns[0]), 1), *columns], dim=1)


def crops(x, centres, sides, radians=None, shifts=None):
    """Means of grid_sample over squares that turn counter-clockwise, and whose bins may shift."""
    radians = torch.zeros_like(sides) if radians is None else radians
    cos, sin = radians.cos() * sides / 2, radians.sin() * sides / 2
    frames = torch.cat([cos, sin, centres[:, :1], -sin, cos, centres[:, 1:]], 1).reshape(-1, 2, 3)
    side = BINS * SAMPLES
    points = functional.affine_grid(frames, [len(frames), 1, side, side], align_corners=False)
    if shifts is not None:
        points = points + functional.interpolate(shifts, side).permute(0, 2, 3, 1)
    grid = points * (2 / (x.shape[-1] - 1)) - 1
    samples = functional.grid_sample(x.expand(len(grid), -1, -1, -1), grid, align_corners=True)
    return functional.avg_pool2d(samples, SAMPLES)


def assert_same(got, want, *inputs):
    weights = torch.randn_like(want)
    results = [(y, *torch.autograd.grad(y, inputs, weights)) for y in (got, want)]
    assert all(tensor.abs().sum() > 0 for tensor in results[1])
    torch.testing.assert_close(*results, rtol=0, atol=1e-10)


def turns(on_pixels):
    quarters = torch.arange(COUNT, dtype=torch.float64)[:, None]
    return quarters * (math.pi / 2 if on_pixels else 1.1)


def test_roi_pool_with_ties(on_pixels):
    x, (centres, sides) = random_map().detach().round().requires_grad_(), squares(on_pixels)
    rois = indexed(centres - sides / 2, centres + sides / 2)
    assert_same(ops.roi_pool(x, rois, BINS), torchvision.ops.roi_pool(x, rois, BINS), x)


def test_rroi_align(on_pixels):
    x, (centres, sides), radians = random_map(), squares(on_pixels), turns(on_pixels)
    got = ops.rroi_align(x, indexed(centres, sides, sides, radians.rad2deg()), BINS, 1.0, SAMPLES)
    assert_same(got, crops(x, centres, sides, radians), x)


@pytest.mark.parametrize("clockwise", [False, True])
def test_roi_align_rotated(on_pixels, clockwise):
    x, (centres, sides), radians = random_map(), squares(on_pixels), turns(on_pixels)
    rois = indexed(centres + 0.5, sides, sides, -radians if clockwise else radians)
    got = ops.roi_align_rotated(x, rois, BINS, 1.0, SAMPLES, clockwise=clockwise)
    assert_same(got, crops(x, centres, sides, radians), x)


@pytest.mark.parametrize("rotated", [False, True])
def test_pyramids(on_pixels, rotated):
    maps, (centres, sides) = [random_map(), random_map()], squares(on_pixels)
    radians = turns(on_pixels) * rotated
    # The small squares go to the first map, and the large ones to the second.
    zoom = torch.tensor([[1], [2]]).repeat(COUNT // 2, 1)
    middle, whole, settings = (centres + 0.5) * zoom, sides * zoom, (BINS, [1.0, 0.5], SAMPLES)
    if rotated:
        rois = indexed(middle, whole, whole, radians)
        got = ops.multi_scale_roi_align_rotated(maps, rois, *settings, finest_scale=8)
    else:
        rois = indexed(middle - whole / 2, middle + whole / 2)
        levels = {"canonical_scale": 8, "canonical_level": 0}
        got = ops.multi_scale_roi_align(maps, rois, *settings, aligned=True, **levels)
    fine, coarse = (crops(x, centres, sides, radians) for x in maps)
    assert_same(got, torch.where(zoom[..., None, None] == 1, fine, coarse), *maps)


def test_deform_roi_pool(on_pixels):
    x, (centres, sides) = random_map(), squares(on_pixels)
    offsets = (torch.rand(COUNT, 2, BINS, BINS).double() * (not on_pixels)).requires_grad_()
    rois = indexed(centres + 0.5 - sides / 2, centres + 0.5 + sides / 2)
    got = ops.deform_roi_pool(x, rois, offsets, BINS, 1.0, SAMPLES, 0.125)
    want = crops(x, centres, sides, shifts=offsets * 0.125 * sides[..., None, None])
    assert_same(got, want, x, offsets)


def test_deformable_psroi_pool(on_pixels):
    x, (centres, sides) = random_map(), squares(on_pixels=True)
    # R-FCN samples from half a pixel before a whole corner, so an offset brings it onto pixels.
    noise = torch.rand(COUNT, 2, BINS, BINS).double() * (not on_pixels)
    shifts = (0.5 + noise).requires_grad_()
    corners = centres + 0.5 - sides / 2
    trans = shifts / sides[..., None, None]
    rois = indexed(corners, corners + sides - 1)
    got = ops.deformable_psroi_pool(x, rois, trans, BINS, sample_per_part=SAMPLES, trans_std=1.0)
    want = crops(x, centres - sides / (2 * BINS * SAMPLES), sides, shifts=shifts)
    if on_pixels:
        assert not torch.autograd.grad(got.sum(), shifts, retain_graph=True)[0].any()
    assert_same(got, want, x, *[shifts] * (not on_pixels))


@pytest.mark.parametrize("start", [0.0, 0.001, -0.001])
def test_offsets_that_start_at_zero_can_learn(start):
    x, rois = torch.arange(32.0).expand(1, 1, 32, 32), torch.tensor([[0.0, 16, 16, 72, 72]])
    offsets = torch.full((1, 2, 7, 7), start, requires_grad=True)
    ops.deform_roi_pool(x, rois, offsets, 7, 0.25).sum().backward()
    want = torch.tensor([1.4, 0]).reshape(1, 2, 1, 1).expand(1, 2, 7, 7)
    torch.testing.assert_close(offsets.grad, want)


def test_rotated_feature_align(on_pixels):
    x = random_map(17)
    rows = torch.rand(1, 17, 17, 5).double() * (not on_pixels) + torch.tensor([0, 0, 4, 2, 0])
    rows[..., :2] += torch.randint(4, 12, (1, 17, 17, 2))
    centres, turn = torch.complex(rows[..., 1], rows[..., 0]), torch.exp(1j * rows[..., 4])
    want = x
    for u, v in [(0, 0), (1, 1), (1, -1), (-1, 1), (-1, -1)]:
        points = centres + torch.complex(u * rows[..., 2], v * rows[..., 3]) / 2 * turn
        want = want + functional.grid_sample(
            x, torch.view_as_real(points) / 8 - 1, align_corners=True
        )
    assert_same(ops.rotated_feature_align(x, rows, 1.0, points=5), want, x)


def across_the_border(on_pixels, count=60):
    """On a map of 20 x 20, at a scale of 1/2."""
    low, sides = torch.rand(count, 2).double() * 56 - 12, torch.rand(count, 2).double() * 30 + 1
    corners = torch.cat([low, low + sides], dim=1)
    return indexed(corners.round() if on_pixels else corners)


@pytest.mark.parametrize("ratio", [-1, 2])
@pytest.mark.parametrize(
    ("name", "more"), [("roi_align", [False]), ("roi_align", [True]), ("ps_roi_align", [])]
)
def test_torchvisions_aligning_poolers(on_pixels, name, more, ratio):
    x = torch.randn(1, 18, 20, 20, dtype=torch.float64, requires_grad=True)
    arguments = x, across_the_border(on_pixels), (2, 3), 0.5, ratio, *more
    assert_same(getattr(ops, name)(*arguments), getattr(torchvision.ops, name)(*arguments), x)


def test_ps_roi_pool_has_torchvisions_values_and_their_true_gradient(on_pixels):
    x = torch.randn(1, 18, 20, 20, dtype=torch.float64, requires_grad=True)
    settings = across_the_border(on_pixels), (2, 3), 0.5
    got, want = ops.ps_roi_pool(x, *settings), torchvision.ops.ps_roi_pool(x, *settings)
    torch.testing.assert_close(got, want, rtol=0, atol=1e-10)
    # Its backward pass clips the windows a pixel later, so it is right on a smaller map.
    smaller = torchvision.ops.ps_roi_pool(x[..., :-1, :-1], *settings)
    assert_same(got, want.detach() + smaller - smaller.detach(), x)


def test_a_position_sensitive_bin_with_no_samples_is_zero_as_documented():
    x, rois = torch.ones(1, 4, 5, 5), torch.tensor([[0.0, 2, 2, 2, 4]])
    assert torchvision.ops.ps_roi_align(x, rois, 2).isnan().all()
    assert not ops.ps_roi_align(x, rois, 2).any()
