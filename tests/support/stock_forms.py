"""The patterns that `accelerate` fuses, as different code bases write them."""

import torch
import torchvision
from torch.nn.functional import grid_sample

from support.attention import grid_sample_form

LEVELS = [(4, 6), (2, 4)]


def _sampled(maps, grids):
    return [grid_sample(x, grid, align_corners=False) for x, grid in zip(maps, grids, strict=True)]


def stacked(value, locations, logits):
    """Deformable DETR's."""
    images, queries, heads = logits.shape[:3]
    parts = value.split([height * width for height, width in LEVELS], dim=1)
    maps = [
        part.flatten(2).transpose(1, 2).reshape(images * heads, value.shape[3], *sides)
        for part, sides in zip(parts, LEVELS, strict=True)
    ]
    scaled = 2 * locations - 1
    grids = [scaled[:, :, :, k].transpose(1, 2).flatten(0, 1) for k in range(len(LEVELS))]
    weights = logits.flatten(3).softmax(-1).transpose(1, 2).reshape(images * heads, 1, queries, -1)
    sums = (torch.stack(_sampled(maps, grids), dim=-2).flatten(-2) * weights).sum(-1)
    return sums.view(images, -1, queries).transpose(1, 2)


def referring(value, offsets, logits):
    """Deformable DETR's, with the step that places its points."""
    references = offsets[:, :, :1, :, :1].sigmoid()
    sizes = torch.tensor([[[width, height]] for height, width in LEVELS], dtype=offsets.dtype)
    return stacked(value, references + offsets / sizes, logits)


def uneven(value, locations, weights):
    """D-FINE's, whose levels have different numbers of points."""
    images, queries, heads = weights.shape[:3]
    parts = value.permute(0, 2, 3, 1).flatten(0, 1).split([h * w for h, w in LEVELS], dim=-1)
    maps = [part.unflatten(2, sides) for part, sides in zip(parts, LEVELS, strict=True)]
    grids = (2 * locations.flatten(3, 4) - 1).transpose(1, 2).flatten(0, 1).split([1, 3], dim=2)
    weights = weights.transpose(1, 2).reshape(images * heads, 1, queries, 4)
    sums = (weights * torch.cat(_sampled(maps, grids), dim=-1)).sum(-1)
    return sums.reshape(images, -1, queries).permute(0, 2, 1)


def first_level(value, locations, weights):
    """It uses only the leading pixels, takes grid values, and leaves its result untransposed."""
    x = value[:, :24].permute(0, 2, 3, 1).reshape(-1, value.shape[3], *LEVELS[0])
    grid = locations.flatten(3, 4).transpose(1, 2).flatten(0, 1)
    shares = weights.flatten(3).transpose(1, 2).flatten(0, 1)[:, None]
    return (_sampled([x], [grid])[0] * shares).sum(3, keepdim=True)


def separate(value, locations, weights):
    """No input of a GridSample can be followed back."""
    maps = [value[:, k : k + 2].tanh() for k in (0, 2)]
    grids = [locations[:, :, 0, k].sin() for k in (0, 1)]
    return (torch.cat(_sampled(maps, grids), dim=3) * weights[:, None, :, 0].flatten(3).cos()).sum(
        3
    )


ATTENTION = {
    "stacked": stacked,
    "concatenated": lambda value, *others: grid_sample_form(value, LEVELS, *others),
    "referring": referring,
    "uneven": uneven,
    "first level": first_level,
    "separate": separate,
}


def attention_inputs(images=2, queries=4):
    """Many sizes are equal, so that a graph which confuses them still runs."""
    torch.manual_seed(queries)
    shape = images, queries, 2, 2, 2
    return torch.randn(images, 32, 2, 4), torch.rand(*shape, 2) * 1.4 - 0.2, torch.randn(shape)


def torchvisions(fine, coarse, rois):
    pooler = torchvision.ops.MultiScaleRoIAlign(["0", "1"], 2, 2, canonical_scale=60)
    pooler.scales, pooler.map_levels = [0.25, 0.125], torchvision.ops.poolers.LevelMapper(2, 3, 60)
    return pooler({"0": fine, "1": coarse}, [rois[:, 1:], rois[:, 1:] / 2], [(32, 32)])


def mmdeploys(fine, coarse, rois):
    """It adds a box for each level, and shifts the boxes for a RoiAlign with no half-pixel mode."""
    area = (rois[:, 3] - rois[:, 1]) * (rois[:, 4] - rois[:, 2])
    levels = torch.cat([torch.arange(2), (area / 200).floor().long()])
    pooled = torch.cat([fine.new_zeros(2, 2, 2, 2), fine.new_zeros(rois.shape[0], 2, 2, 2)])
    rois = torch.cat([rois.new_zeros(2, 5), rois])
    for level, (x, scale) in enumerate([(fine, 0.25), (coarse, 0.125)]):
        rows = (levels == level).nonzero().squeeze(1)
        pooled[rows] = _Shifted.apply(x, rois[rows], scale)
    return pooled[2:]


class _Shifted(torch.autograd.Function):
    @staticmethod
    def forward(_context, x, rois, _scale):
        return x.new_zeros(rois.shape[0], 2, 2, 2)

    @staticmethod
    def symbolic(g, x, rois, scale):
        def constant(value):
            return g.op("Constant", value_t=torch.tensor(value))

        images = g.op("Cast", g.op("Gather", rois, constant(0), axis_i=1), to_i=7)
        boxes = g.op(
            "Add", g.op("Gather", rois, constant([1, 2, 3, 4]), axis_i=1), constant([-0.5 / scale])
        )
        settings = {"output_height_i": 2, "output_width_i": 2, "sampling_ratio_i": 2}
        return g.op("RoiAlign", x, boxes, images, spatial_scale_f=scale, **settings)


PYRAMIDS = {"torchvision": torchvisions, "mmdeploy": mmdeploys}


def pyramid_inputs(count=12, largest=26):
    """Some boxes are inside out, and so have no level."""
    torch.manual_seed(count)
    start, sides = torch.rand(count, 2) * 16, (torch.rand(count, 2) * 1.15 - 0.15) * largest
    rois = torch.cat([torch.randint(2, (count, 1)), start, start + sides], dim=1)
    return torch.randn(2, 2, 8, 8), torch.randn(2, 2, 4, 4), rois
