"""MultiScaleRoIAlign is a drop-in for torchvision's."""

import pytest
import torch
import torchvision

import ortops
from ortops import export as ops
from support import detectors
from support.exporting import EXPORTERS, assert_matches_eager, custom_nodes, dynamic_shapes
from support.torch_cases import Call


def scene(strides, height=256, width=320, counts=(40, 25)):
    torch.manual_seed(0)
    maps = [torch.randn(len(counts), 5, height // s, width // s) for s in strides]
    starts = [torch.rand(count, 2) * 200 - 20 for count in counts]
    boxes = [torch.cat([start, start + 2 ** (torch.rand_like(start) * 10)], 1) for start in starts]
    # Sides that lie exactly between two levels.
    boxes[0][:3] = torch.tensor([[0.0, 0, side, side] for side in (112, 224, 448)])
    return maps, boxes


@pytest.mark.parametrize("strides", [(4, 8, 16, 32, 64), (16,), (32, 32)])
@pytest.mark.parametrize("settings", [{}, {"canonical_scale": 100, "canonical_level": 3}])
@pytest.mark.parametrize("ratio", [2, -1])
def test_values_and_gradients(strides, settings, ratio):
    maps, boxes = scene(strides)
    x = {str(level): tensor.requires_grad_() for level, tensor in enumerate(maps)}
    results = []
    for library in (ops, torchvision.ops):
        pooler = library.MultiScaleRoIAlign(["0", "1", "2", "3"], (3, 5), ratio, **settings)
        pooled = pooler(x, boxes, [(250, 320), (256, 300)])
        weights = torch.linspace(-1, 1, pooled.numel()).reshape(pooled.shape)
        results.append(
            [pooled, *torch.autograd.grad(pooled, maps, weights, materialize_grads=True)]
        )
    torch.testing.assert_close(*results, rtol=1e-5, atol=1e-5)


def test_a_box_of_negative_area_differs_as_documented():
    maps, _ = scene((4, 8), counts=(3,))
    arguments = dict(zip("01", maps, strict=True)), [torch.tensor([[90.0, 9, 9, 90]])], [(256, 320)]
    assert not torchvision.ops.MultiScaleRoIAlign(["0", "1"], 3, 2)(*arguments).any()
    want = torchvision.ops.roi_align(maps[0], arguments[1], 3, 0.25, 2)
    torch.testing.assert_close(ops.MultiScaleRoIAlign(["0", "1"], 3, 2)(*arguments), want)


@pytest.mark.parametrize("export", EXPORTERS)
@pytest.mark.parametrize("rotated", [False, True])
def test_export_keeps_levels_that_the_sample_does_not_hit(export, rotated):
    pooler = (ops.MultiScaleRoIAlignRotated if rotated else ops.MultiScaleRoIAlign)("012", 3, 2)

    def pool(boxes, *maps):
        own = torch.cat([boxes, boxes[:, :1]], dim=1) if rotated else boxes
        image = maps[0].shape[2] * 4, maps[0].shape[3] * 4
        return pooler(dict(zip("012", maps, strict=True)), [own], [image])

    maps, _ = scene((4, 8, 16), counts=(3,))
    model = export(Call(pool).eval(), (torch.rand(3, 4), *maps), [(0,)] + [(2, 3)] * 3)
    assert len(list(custom_nodes(model.graph))) == 1
    maps, boxes = scene((4, 8, 16), 320, 192, (30,))
    assert_matches_eager(model, Call(pool), (*boxes, *maps))


def test_a_whole_detector_gives_the_same_detections(tmp_path):
    image = torch.rand(3, 96, 128, generator=torch.Generator().manual_seed(0))
    model = detectors.detector("fasterrcnn_mobilenet_v3_large_fpn", image, proposals=50)
    detectors.export(detectors.with_our_poolers(model), image, tmp_path / "detector.onnx")
    got = ortops.InferenceSession(tmp_path / "detector.onnx").run(None, {"image": image.numpy()})
    want = list(model([image])[0].values())
    assert len(want[0]) > 0
    torch.testing.assert_close(list(map(torch.from_numpy, got)), want, rtol=1e-3, atol=1e-3)


def test_the_scales_are_inferred_under_dynamo_too():
    pooler = ops.MultiScaleRoIAlign("01", 3, 2)

    def pool(image, boxes):
        maps = {str(k): torch.nn.functional.avg_pool2d(image, 4 << k) for k in range(2)}
        return pooler(maps, [boxes], [image.shape[2:]])

    example = torch.rand(1, 3, 150, 190), torch.rand(5, 4)
    shapes = dynamic_shapes([(2, 3), (0,)])
    program = torch.export.export(Call(pool), example, dynamic_shapes=shapes, strict=True)
    # PyTorch 2.11's average pooling fixes the remainders of the sides.
    inputs, pooler.scales = (torch.rand(1, 3, 198, 102), scene([4])[1][0]), [0.25, 0.125]
    assert torch.equal(program.module()(*inputs), pool(*inputs))
