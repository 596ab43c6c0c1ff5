"""Trains a small detector on generated shapes, exports it, and runs it in ONNX Runtime.

Corner pooling finds the box of the one shape in each image. The three RoI operators then look
inside the box, to tell which shape it is.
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
SIZE, STRIDE, CHANNELS = 48, 2, 16


def generate(count: int) -> tuple[Tensor, Tensor, Tensor]:
    """Returns noisy images, their shapes' boxes, and their labels."""
    radii = torch.rand(count, 2) * 9 + 7
    centres = radii + torch.rand(count, 2) * (SIZE - 1 - 2 * radii)
    labels = torch.randint(len(SHAPES), (count,))
    pixels = torch.stack(torch.meshgrid(torch.arange(SIZE), torch.arange(SIZE), indexing="xy"))
    offsets = (pixels - centres[..., None, None]).abs() / radii[..., None, None]
    # The three shapes are the unit balls of three norms.
    distances = torch.stack([offsets.amax(1), offsets.square().sum(1), offsets.sum(1)], dim=1)
    images = (distances[torch.arange(count), labels, None] <= 1).float()
    return (
        images + torch.randn_like(images) * 0.2,
        torch.cat([centres - radii, centres + radii], 1),
        labels,
    )


def convolution(inputs: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, CHANNELS, 3, stride, 1), nn.BatchNorm2d(CHANNELS), nn.ReLU()
    )


class Corner(nn.Module):
    """Predicts the (x, y) of one corner, as the centre of mass of a heat map."""

    def __init__(self, vertical: str, horizontal: str) -> None:
        super().__init__()
        self.vertical, self.horizontal = ops.CornerPool(vertical), ops.CornerPool(horizontal)
        self.heat = nn.Sequential(convolution(2 * CHANNELS), nn.Conv2d(CHANNELS, 1, 1))

    def forward(self, features: Tensor) -> Tensor:
        heat = self.heat(torch.cat([self.vertical(features), self.horizontal(features)], 1))
        weights = heat.flatten(1).softmax(1).reshape_as(heat[:, 0])
        positions = torch.arange(0.0, SIZE, STRIDE)
        return (torch.stack([weights.sum(1), weights.sum(2)], dim=1) * positions).sum(2)


class Detector(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.backbone = nn.Sequential(convolution(1, STRIDE), convolution(CHANNELS))
        self.top_left, self.bottom_right = Corner("top", "left"), Corner("bottom", "right")
        self.max_pool = ops.RoIPool(4, 1 / STRIDE)
        self.deformable_pool = ops.DeformablePSROIPool(4, 1 / STRIDE, sample_per_part=2)
        self.rotated_pool = ops.RRoIAlign(4, 1 / STRIDE, sampling_ratio=2)
        self.offsets = nn.Conv2d(CHANNELS, 2, 1)
        self.classify = nn.Linear(3 * CHANNELS * 16, len(SHAPES))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        features = self.backbone(images)
        boxes = torch.cat([self.top_left(features), self.bottom_right(features)], 1)
        # Pooling has no gradient for the boxes; they learn from their own loss.
        low, high = boxes.detach().split(2, dim=1)
        index = torch.arange(images.shape[0], dtype=torch.float32)[:, None]
        upright = torch.cat([index, low, high], 1)
        turned = torch.cat([index, (low + high) / 2, high - low, torch.full_like(index, 45)], 1)
        pooled = self.max_pool(features, upright)
        moved = self.deformable_pool(features, upright, self.offsets(pooled))
        crops = torch.cat([pooled, moved, self.rotated_pool(features, turned)], 1)
        return boxes, self.classify(crops.flatten(1))


def train(model: Detector, steps: int) -> None:
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=steps)
    for _ in (progress := trange(steps, desc="training")):
        images, boxes, labels = generate(32)
        found, scores = model(images)
        loss = functional.smooth_l1_loss(found, boxes) + functional.cross_entropy(scores, labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        progress.set_postfix(loss=f"{loss.item():.2f}", refresh=False)


def describe(box: Tensor, label: Tensor) -> str:
    return f"{SHAPES[label]:<10}" + " ".join(f"{edge:4.1f}" for edge in box.tolist())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("out"), help="the folder to write to")
    path = parser.parse_args().out / "detector.onnx"
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    model = Detector()
    train(model, steps=300)

    batch = {0: torch.export.Dim("batch")}
    torch.onnx.export(model.eval(), (generate(2)[0],), path, dynamic_shapes=[batch], verbose=False)
    images, true_boxes, labels = generate(200)
    with torch.no_grad():
        boxes, scores = model(images)
    deployed = ortops.InferenceSession(path).run(None, {"images": images.numpy()})
    deployed_boxes, deployed_scores = map(torch.from_numpy, deployed)

    print(f"{'truth':<33}{'PyTorch':<33}ONNX Runtime")
    results = [
        (true_boxes, labels),
        (boxes, scores.argmax(1)),
        (deployed_boxes, deployed_scores.argmax(1)),
    ]
    for index in range(5):
        print(*(describe(own[index], kinds[index]) for own, kinds in results), sep="    ")
    accuracy = (deployed_scores.argmax(1) == labels).float().mean()
    error = (deployed_boxes - true_boxes).abs().mean()
    print(f"Of {len(images)} new shapes, {accuracy:.0%} are right, to within {error:.2f} pixels.")
    torch.testing.assert_close(results[2], results[1], rtol=0, atol=1e-3)
    print("ONNX Runtime gives the same detections as PyTorch.")


if __name__ == "__main__":
    main()
