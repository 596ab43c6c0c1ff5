"""Runs a photograph through all four operators, in PyTorch and in ONNX Runtime, and draws them."""

import argparse
import logging
import statistics
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from matplotlib import cbook, patches
from matplotlib.figure import Figure, SubFigure
from PIL import Image, ImageOps
from torch import Tensor, nn
from torch.nn import functional

import ortops
from ortops import export as ops

COLOURS = ["gold", "deepskyblue", "tomato"]
# A public-domain photograph by the US Navy.
PORTRAIT = cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)


class Showcase(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.max_crops = ops.RoIPool(24)
        self.upright_crops = ops.RRoIAlign((48, 96))
        self.moved_crops = ops.DeformablePSROIPool(48, part_size=8, sample_per_part=2)

    def forward(
        self, image: Tensor, boxes: Tensor, rotated: Tensor, offsets: Tensor
    ) -> tuple[Tensor, ...]:
        grey = functional.avg_pool2d(image.mean(1, keepdim=True), 4)
        edges = (grey[..., 1:, 1:] - grey[..., :-1, :-1]).square()
        return (
            edges,
            ops.corner_pool(edges, "top") + ops.corner_pool(edges, "left"),
            ops.corner_pool(edges, "bottom") + ops.corner_pool(edges, "right"),
            self.max_crops(image, boxes),
            self.moved_crops(image, boxes, offsets),
            self.upright_crops(image, rotated),
        )


def read_photograph(path: Path) -> Tensor:
    try:
        photograph = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
    except OSError as error:
        raise SystemExit(f"cannot read {path} as a picture: {error}") from None
    pixels = np.array(ImageOps.contain(photograph, (800, 800)))
    return torch.from_numpy(pixels).permute(2, 0, 1)[None].contiguous() / 255


def example_inputs(image: Tensor) -> tuple[Tensor, ...]:
    """What a detector would predict, placed by fractions of the picture."""
    height, width = image.shape[2:]
    boxes = torch.tensor(
        [[0, 0.3, 0.17, 0.72, 0.56], [0, 0.02, 0.02, 0.27, 0.24], [0, 0.62, 0.74, 0.9, 0.98]]
    )
    rotated = torch.tensor(
        [
            [0, 0.52, 0.33, 0.44, 0.22, 20],
            [0, 0.52, 0.12, 0.36, 0.18, -25],
            [0, 0.5, 0.75, 0.4, 0.2, 70],
        ]
    )
    side = min(width, height)
    wave = torch.sin(torch.linspace(0, 2 * torch.pi, 8)).expand(8, 8)
    return (
        image,
        boxes * torch.tensor([1, width, height, width, height]),
        rotated * torch.tensor([1, width, height, side, side, 1]),
        torch.stack([wave.T, wave]).repeat(3, 1, 1, 1) * 0.6,
    )


def show(panel: SubFigure, title: str, pictures: Tensor, rows: int = 1) -> list:
    panel.suptitle(title, fontsize=10)
    axes = list(panel.subplots(rows, len(pictures) // rows, squeeze=False).flat)
    for axis, picture, colour in zip(axes, pictures, COLOURS, strict=False):
        is_crop = len(pictures) > 1
        axis.imshow(picture.permute(1, 2, 0).clamp(0, 1), cmap="magma", interpolation="nearest")
        axis.set(xticks=[], yticks=[])
        axis.spines[:].set(color=colour, linewidth=3, visible=is_crop)
    return axes


def draw(inputs: tuple[Tensor, ...], outputs: list[Tensor], path: Path) -> None:
    image, boxes, rotated, _ = inputs
    edges, top_left, bottom_right, max_crops, moved_crops, upright_crops = outputs
    figure = Figure(figsize=(13, 8), layout="constrained")
    top, bottom = figure.subfigures(2, 1)
    titles = ["Edges", "corner_pool: top + left", "corner_pool: bottom + right"]
    for panel, title, picture in zip(
        top.subfigures(1, 3), titles, [edges, top_left, bottom_right], strict=True
    ):
        show(panel, title, picture)

    panels = bottom.subfigures(1, 5, width_ratios=[3, 1.2, 1.6, 3, 2])
    (upright_axis,) = show(panels[0], "Boxes", image)
    show(panels[1], "roi_pool", max_crops, rows=3)
    show(panels[2], "deformable_psroi_pool", moved_crops, rows=3)
    (rotated_axis,) = show(panels[3], "Rotated boxes", image)
    show(panels[4], "rroi_align", upright_crops, rows=3)
    for (_, x1, y1, x2, y2), (_, cx, cy, w, h, angle), colour in zip(
        boxes.tolist(), rotated.tolist(), COLOURS, strict=True
    ):
        style = {"fill": False, "edgecolor": colour, "linewidth": 2}
        upright_axis.add_patch(patches.Rectangle((x1, y1), x2 - x1, y2 - y1, **style))
        # The picture's y axis points down, which turns Matplotlib's angles the other way.
        corner = cx - w / 2, cy - h / 2
        rotated_axis.add_patch(
            patches.Rectangle(corner, w, h, angle=-angle, rotation_point="center", **style)
        )
    figure.savefig(path, dpi=100)


def milliseconds(run: Callable[[], object]) -> float:
    return statistics.median(timeit.repeat(run, number=1, repeat=30)) * 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photograph", nargs="?", type=Path, default=PORTRAIT)
    parser.add_argument("--out", type=Path, default=Path("out"), help="the folder to write to")
    arguments = parser.parse_args()
    inputs, model = example_inputs(read_photograph(arguments.photograph)), Showcase().eval()
    arguments.out.mkdir(parents=True, exist_ok=True)

    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # It warns if torchvision is absent.
    program = torch.onnx.export(model, inputs, verbose=False)
    program.save(arguments.out / "demo.onnx")
    session = ortops.InferenceSession(arguments.out / "demo.onnx")
    feeds = {
        item.name: tensor.numpy() for item, tensor in zip(session.get_inputs(), inputs, strict=True)
    }
    outputs = [torch.from_numpy(output) for output in session.run(None, feeds)]

    difference = max(
        (got - want).abs().max() for got, want in zip(outputs, model(*inputs), strict=True)
    )
    nodes = [f"{node.domain}::{node.op_type}" for node in program.model.graph if node.domain]
    print(f"Exported {arguments.out / 'demo.onnx'}, with {', '.join(dict.fromkeys(nodes))}")
    print(f"Instruction set:    {ortops.info().instruction_set}")
    print(f"Largest difference: {difference:.1e}")
    print(f"PyTorch:            {milliseconds(lambda: model(*inputs)):.2f} ms")
    print(f"ONNX Runtime:       {milliseconds(lambda: session.run(None, feeds)):.2f} ms")
    draw(inputs, outputs, arguments.out / "demo.png")
    print(f"Drew {arguments.out / 'demo.png'}")
    if not difference <= 1e-5:
        raise SystemExit("ONNX Runtime and PyTorch disagree")


if __name__ == "__main__":
    main()
