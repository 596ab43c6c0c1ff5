"""Trains a two-stage detector on generated shapes, exports it, and runs it in ONNX Runtime.

The first stage predicts a box at every pixel, and suppression leaves a few proposals. The second
pools features from each, refines its box, and tells which shape it holds, if any.
"""

import argparse
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional
from tqdm import trange

import ortops
from ortops import export as ops

SHAPES = ["rectangle", "ellipse", "diamond"]
BACKGROUND = len(SHAPES)
SIZE, STRIDE, CHANNELS, BINS = 64, 4, 32, 5
CANDIDATES = 48  # Of each image, before suppression.


def grid(stride: int) -> Tensor:
    """The (x, y) of each pixel of a map, [side, side, 2]."""
    steps = torch.arange(0.0, SIZE, stride)
    return torch.stack(torch.meshgrid(steps, steps, indexing="xy"), dim=2)


def generate(count: int) -> tuple[Tensor, Tensor, Tensor]:
    """Returns noisy images, and a box and a label for each quarter, which may be BACKGROUND."""
    radii = torch.rand(count, 4, 2) * 7 + 7
    room = SIZE / 2 - 1 - 2 * radii
    centres = grid(SIZE // 2).flatten(0, 1) + radii + torch.rand(count, 4, 2) * room
    labels = torch.randint(BACKGROUND + 1, (count, 4))
    offsets = (grid(1) - centres[:, :, None, None]).abs() / radii[:, :, None, None]
    # The three shapes are the unit balls of three norms.
    norms = offsets.amax(4), offsets.square().sum(4), offsets.sum(4)
    drawn = sum((norm <= 1) & (labels == k)[..., None, None] for k, norm in enumerate(norms))
    images = torch.randn(count, 1, SIZE, SIZE) * 0.2 + torch.as_tensor(drawn).sum(1, keepdim=True)
    return images, torch.cat([centres - radii, centres + radii], dim=2), labels


def iou(first: Tensor, second: Tensor) -> Tensor:
    def area(low: Tensor, high: Tensor) -> Tensor:
        return (high - low).relu().prod(-1)

    (low, high), (other_low, other_high) = first.split(2, -1), second.split(2, -1)
    shared = area(low.maximum(other_low), high.minimum(other_high))
    return shared / (area(low, high) + area(other_low, other_high) - shared)


def truth_at(
    images: Tensor, points: Tensor, boxes: Tensor, labels: Tensor
) -> tuple[Tensor, Tensor]:
    """The box and the label of the quarter in which each point lies."""
    column, row = (points >= SIZE / 2).long().unbind(-1)
    return boxes[images, 2 * row + column], labels[images, 2 * row + column]


def convolution(inputs: int, stride: int = 1, dilation: int = 1) -> nn.Module:
    layer = nn.Conv2d(inputs, CHANNELS, 3, stride, dilation, dilation, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(CHANNELS), nn.ReLU())


class Detector(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.backbone = nn.Sequential(convolution(1, 2), convolution(CHANNELS, 2))
        self.proposer = nn.Sequential(
            convolution(CHANNELS), convolution(CHANNELS, dilation=2), nn.Conv2d(CHANNELS, 5, 1)
        )
        self.pool = ops.RoIAlign(BINS, 1 / STRIDE, sampling_ratio=2)
        self.offsets = nn.Conv2d(CHANNELS, 2, 1)
        self.deformable_pool = ops.DeformablePSROIPool(BINS, 1 / STRIDE, sample_per_part=2)
        self.head = nn.Sequential(
            nn.Flatten(),
            nn.Linear(CHANNELS * BINS**2, 64),
            nn.ReLU(),
            nn.Linear(64, 5 + len(SHAPES)),
        )

    def first_stage(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """A box and a logit for each pixel of each image."""
        predicted = self.proposer(features).flatten(2).transpose(1, 2)
        points, reach = grid(STRIDE).flatten(0, 1), predicted[..., :4] * STRIDE + 10
        return torch.cat([points - reach[..., :2], points + reach[..., 2:]], 2), predicted[..., 4]

    def proposals(self, boxes: Tensor, logits: Tensor) -> Tensor:
        """Rows of (image, x1, y1, x2, y2). With images for labels, one call serves a batch."""
        scores, best = logits.topk(CANDIDATES)
        images = torch.arange(boxes.shape[0])[:, None].expand_as(best)
        rois = torch.cat([images[..., None].float(), boxes[images, best]], dim=2).flatten(0, 1)
        return rois[ops.batched_nms(rois[:, 1:], scores.flatten(), images.flatten(), 0.6)].detach()

    def second_stage(self, features: Tensor, rois: Tensor) -> tuple[Tensor, Tensor]:
        """A better box for each proposal, and the logits of its label."""
        pooled = self.pool(features, rois)
        predicted = self.head(pooled + self.deformable_pool(features, rois, self.offsets(pooled)))
        return rois[:, 1:] + predicted[:, :4], predicted[:, 4:]

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The image, box, label and score of each detection, best first."""
        features = self.backbone(images)
        rois = self.proposals(*self.first_stage(features))
        boxes, logits = self.second_stage(features, rois)
        scores, labels = logits.softmax(1)[:, :BACKGROUND].max(1)
        owners = rois[:, 0].long()
        kept = ops.batched_nms(boxes, scores, owners, 0.2)
        kept = kept[scores[kept] > 0.5]
        return owners[kept], boxes[kept], labels[kept], scores[kept]

    def loss(self, images: Tensor, boxes: Tensor, labels: Tensor) -> Tensor:
        features = self.backbone(images)
        dense, logits = self.first_stage(features)
        points = grid(STRIDE).flatten(0, 1)
        wanted, kinds = truth_at(torch.arange(len(images))[:, None], points, boxes, labels)
        central = (points - (wanted[..., :2] + wanted[..., 2:]) / 2).norm(dim=2) < 1.5 * STRIDE
        central &= kinds != BACKGROUND
        first = functional.binary_cross_entropy_with_logits(logits, central.float())
        first += functional.smooth_l1_loss(dense[central], wanted[central])

        rois = self.proposals(dense, logits)
        refined, logits = self.second_stage(features, rois)
        wanted, kinds = truth_at(rois[:, 0].long(), (rois[:, 1:3] + rois[:, 3:]) / 2, boxes, labels)
        hit = (iou(rois[:, 1:], wanted) > 0.5) & (kinds != BACKGROUND)
        second = functional.cross_entropy(logits, kinds.where(hit, BACKGROUND))
        return first + second + functional.smooth_l1_loss(refined[hit], wanted[hit])


def train(model: Detector, steps: int) -> None:
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.005, total_steps=steps)
    for _ in (progress := trange(steps, desc="training")):
        loss = model.loss(*generate(16))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        progress.set_postfix(loss=f"{loss.item():.2f}", refresh=False)


def describe(box: Tensor, label: Tensor) -> str:
    return f"{[*SHAPES, 'nothing'][label]:<10}" + " ".join(f"{edge:4.1f}" for edge in box.tolist())


def by_place(detections: list[Tensor]) -> list[Tensor]:
    """Scores that are nearly equal can come in either order."""
    owners, boxes = detections[:2]
    order = (owners * SIZE**2 + boxes[:, 1].double() * SIZE + boxes[:, 0]).argsort()
    return [tensor[order] for tensor in detections]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("out"), help="the folder to write to")
    path = parser.parse_args().out / "detector.onnx"
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    model = Detector()
    train(model, steps=500)

    batch = {0: torch.export.Dim("batch")}
    torch.onnx.export(model.eval(), (generate(2)[0],), path, dynamic_shapes=[batch], verbose=False)
    images, true_boxes, true_labels = generate(100)
    with torch.no_grad():
        eager = by_place(list(model(images)))
    deployed = ortops.InferenceSession(path).run(None, {"images": images.numpy()})
    owners, boxes, labels, _ = deployed = by_place(list(map(torch.from_numpy, deployed)))

    wanted, kinds = truth_at(owners, (boxes[:, :2] + boxes[:, 2:]) / 2, true_boxes, true_labels)
    print(f"{'truth':<33}{'PyTorch':<33}ONNX Runtime")
    for k in range(5):
        columns = (wanted[k], kinds[k]), (eager[1][k], eager[2][k]), (boxes[k], labels[k])
        print(*(describe(*column) for column in columns), sep="    ")
    right = int(((iou(boxes, wanted) > 0.5) & (labels == kinds)).sum())
    shapes = int((true_labels != BACKGROUND).sum())
    print(f"Of {shapes} new shapes, {right / shapes:.0%} are right.", end=" ")
    print(f"{len(labels) - right} detections are wrong.")
    torch.testing.assert_close(deployed, eager, rtol=0, atol=1e-3)
    print("ONNX Runtime gives the same detections as PyTorch.")


if __name__ == "__main__":
    main()
