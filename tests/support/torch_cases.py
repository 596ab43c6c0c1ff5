"""Each PyTorch function, as a module that takes only tensors, with inputs of any size."""

from dataclasses import dataclass

import torch

from ortops import export as ops


def features(images, height, width, channels=12):
    return torch.randn(images, channels, height, width)


def boxes(count, images=1, turn=0):
    """With the batch index, in an image of about 40 x 40."""
    index = torch.randint(images, (count, 1)).float()
    start, sides = torch.rand(count, 2) * 24, torch.rand(count, 2) * 20 + 2
    rotated = [index, start, sides, torch.randn(count, 1) * turn]
    return torch.cat(rotated if turn else [index, start, start + sides], dim=1)


def with_gradients(module, inputs):
    output = module(*inputs)
    learned = [tensor for tensor in inputs if tensor.requires_grad]
    weights = torch.linspace(-1, 1, output.numel(), device=output.device).reshape(output.shape)
    return output, *torch.autograd.grad(output, learned, weights.to(output.dtype))


class Call(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *tensors):
        return self.function(*tensors)


@dataclass
class Function:
    node: str
    function: object
    roles: tuple  # What each input is.

    def module(self):
        return Call(self.function).eval()

    def inputs(self, images=2, height=9, width=11, count=6, dtype=torch.float32, device="cpu"):
        torch.manual_seed(count)
        makers = {
            "map": lambda: features(images, height, width),
            "coarse": lambda: features(images, height // 2, width // 2),
            "upright": lambda: boxes(count, images),
            "degrees": lambda: boxes(count, images, 90),
            "radians": lambda: boxes(count, images, 1.5),
            "offsets": lambda: torch.randn(count, 2, 3, 5),
            "parts": lambda: torch.randn(count, 4, 2, 3),
        }
        return tuple(makers[role]().to(device, dtype) for role in self.roles)

    def is_map(self, index):
        return self.roles[index] in ("map", "coarse")

    def requiring_gradients(self, tensors):
        learned = ("map", "coarse", "offsets", "parts")
        return tuple(
            t.requires_grad_(r in learned) for t, r in zip(tensors, self.roles, strict=True)
        )

    def dynamic_axes(self):
        return [(0, 2, 3) if self.is_map(index) else (0,) for index in range(len(self.roles))]


def pyramid(function, **settings):
    return lambda fine, coarse, rois: function(
        [fine, coarse], rois, (3, 5), [0.25, 0.125], 2, **settings
    )


deformable = ops.DeformablePSROIPool(
    (3, 5), 0.25, group_size=(1, 2), part_size=(2, 3), sample_per_part=2
)

FUNCTIONS = {
    "corner_pool": Function("MMCVCornerPool", ops.CornerPool("left"), ("map",)),
    "roi_pool": Function("RoIPool", ops.RoIPool((3, 5), 0.25), ("map", "upright")),
    "rroi_align": Function("RRoIAlign", ops.RRoIAlign((3, 5), 0.25), ("map", "degrees")),
    "deformable_psroi_pool": Function(
        "DeformablePSROIPool", deformable, ("map", "upright", "parts")
    ),
    "psroi_pool": Function("DeformablePSROIPool", deformable, ("map", "upright")),
    "roi_align_rotated": Function(
        "MMCVRoIAlignRotated", ops.RoIAlignRotated((3, 5), 0.25), ("map", "radians")
    ),
    "deform_roi_pool": Function(
        "MMCVDeformRoIPool", ops.DeformRoIPool((3, 5), 0.25), ("map", "upright", "offsets")
    ),
    "pyramid": Function(
        "MultiScaleRoIAlign",
        pyramid(ops.multi_scale_roi_align, canonical_scale=24),
        ("map", "coarse", "upright"),
    ),
    "rotated_pyramid": Function(
        "MultiScaleRoIAlignRotated",
        pyramid(ops.multi_scale_roi_align_rotated, finest_scale=6),
        ("map", "coarse", "radians"),
    ),
}
