"""Each PyTorch function, as a module that takes only tensors, with inputs of any size."""

from dataclasses import dataclass

import torch
from torch.utils._python_dispatch import TorchDispatchMode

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


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, op, _types, args=(), kwargs=None):
        if op.namespace == "ortops":
            self.calls.append((op, args))
        return op(*args, **kwargs or {})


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
            "planes": lambda: features(images, height, width, channels=30),
            "pixel boxes": lambda: boxes(images * height * width, turn=1.5)[:, 1:].clone(),
            "coarse": lambda: features(images, height // 2, width // 2),
            "upright": lambda: boxes(count, images),
            "degrees": lambda: boxes(count, images, 90),
            "radians": lambda: boxes(count, images, 1.5),
            "offsets": lambda: torch.randn(count, 2, 3, 5),
            "pixels": lambda: torch.randn(images, 26, 2, 6),
            "locations": lambda: torch.rand(images, count, 2, 2, 3, 2) * 1.2 - 0.1,
            "weights": lambda: torch.rand(images, count, 2, 2, 3),
            "parts": lambda: torch.randn(count, 4, 2, 3),
        }
        return tuple(makers[role]().to(device, dtype) for role in self.roles)

    def is_map(self, index):
        return self.roles[index] in ("map", "planes", "coarse", "pixels")

    def requiring_gradients(self, tensors):
        learned = ("map", "planes", "coarse", "offsets", "parts", "pixels", "locations", "weights")
        return tuple(
            t.requires_grad_(r in learned) for t, r in zip(tensors, self.roles, strict=True)
        )

    def dynamic_axes(self):
        axes = {"pixels": (0,), "locations": (0, 1), "weights": (0, 1)}
        return [
            axes.get(role, (0, 2, 3) if self.is_map(k) else (0,))
            for k, role in enumerate(self.roles)
        ]


def pyramid(function, **settings):
    return lambda fine, coarse, rois: function(
        [fine, coarse], rois, (3, 5), [0.25, 0.125], 2, **settings
    )


class Refinement(torch.nn.Module):
    def forward(self, x, rows):
        return ops.rotated_feature_align(x, rows, 0.25, points=5)


class Attention(torch.nn.Module):
    def forward(self, value, locations, weights):
        return ops.multi_scale_deformable_attention(value, [(4, 5), (2, 3)], locations, weights)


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
    "roi_align": Function("MMCVRoiAlign", ops.RoIAlign((3, 5), 0.25, -1), ("map", "upright")),
    "ps_roi_pool": Function("PSRoIPool", ops.PSRoIPool((3, 5), 0.25), ("planes", "upright")),
    "ps_roi_align": Function("PSRoIAlign", ops.PSRoIAlign((3, 5), 0.25, -1), ("planes", "upright")),
    "rotated_feature_align": Function(
        "MMCVRotatedFeatureAlign", Refinement(), ("map", "pixel boxes")
    ),
    "attention": Function(
        "MMCVMultiScaleDeformableAttention", Attention(), ("pixels", "locations", "weights")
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


def detections(count, sign=1):
    """Rotated boxes, scores and labels."""
    torch.manual_seed(count)
    return boxes(count, turn=1)[:, 1:].clone(), torch.rand(count) * sign, torch.randint(3, (count,))


def corners(dets):
    return torch.cat([dets[:, :2], dets[:, :2] + dets[:, 2:4]], dim=1)


# By their nodes. Each takes `detections`, and ends its results with the indices.
SUPPRESSIONS = {
    "BatchedNMS": lambda dets, scores, labels: [
        ops.batched_nms(corners(dets), scores, labels, 0.2)
    ],
    "BatchedNMS, no labels": lambda dets, scores, _: [ops.nms(corners(dets), scores, 0.2)],
    "NMSRotated": lambda dets, scores, _: ops.nms_rotated(dets, scores, 0.2, clockwise=False),
    "BatchedNMSRotated": lambda dets, scores, labels: ops.nms_rotated(dets, scores, 0.2, labels),
    "SoftNonMaxSuppression": lambda dets, scores, _: ops.soft_nms(
        corners(dets), scores, min_score=0.3
    ),
    "BatchedSoftNMS": lambda dets, scores, labels: ops.soft_nms(
        corners(dets), scores, min_score=0.3, labels=labels
    ),
}
