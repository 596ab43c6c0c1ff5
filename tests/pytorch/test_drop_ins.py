"""What docs/migration.md calls a drop-in can be called, scripted and traced as its original can."""

import inspect
import io

import pytest
import torch
import torchvision
from torchvision.models.detection import FasterRCNN, KeypointRCNN, MaskRCNN

from ortops import export as ops
from support import detectors, torchscript
from support.commands import python
from support.torch_cases import FUNCTIONS, boxes, features, with_gradients

X, UPRIGHT, ROTATED = features(2, 9, 11), boxes(4, 2), boxes(4, 2, turn=1)
MAPS = {"0": features(1, 16, 20), "1": features(1, 8, 10), "pool": features(1, 4, 5)}
PYRAMID_INPUTS = MAPS, [boxes(9)[:, 1:] * 9], [(128, 160)]


def parameters(function):
    """As a signature's text, without annotations."""
    found = inspect.signature(function).parameters.values()
    bare = [item.replace(annotation=item.empty) for item in found if item.name != "self"]
    return str(inspect.Signature(bare))[1:-1]


# The text is that of mmcv 1.7.2 and 2.2.0.
@pytest.mark.parametrize(
    ("ours", "original"),
    [
        *[
            (getattr(ops, name), parameters(getattr(torchvision.ops, name)))
            for name in [
                "roi_pool",
                "roi_align",
                "ps_roi_pool",
                "ps_roi_align",
                "nms",
                "batched_nms",
            ]
        ],
        *[
            (own, parameters(original))
            for name in ["RoIAlign", "PSRoIPool", "PSRoIAlign"]
            for ours, theirs in [(getattr(ops, name), getattr(torchvision.ops, name))]
            for own, original in [(ours, theirs), (ours.forward, theirs.forward)]
        ],
        (ops.rotated_feature_align, "features, best_rbboxes, spatial_scale=0.125, points=1"),
        (ops.RoIPool, parameters(torchvision.ops.RoIPool) + "=1.0"),
        (ops.RoIPool.forward, parameters(torchvision.ops.RoIPool.forward)),
        (ops.MultiScaleRoIAlign, parameters(torchvision.ops.MultiScaleRoIAlign)),
        (ops.MultiScaleRoIAlign.forward, parameters(torchvision.ops.MultiScaleRoIAlign.forward)),
        (ops.CornerPool, "mode"),
        (ops.CornerPool.forward, "x"),
        (
            ops.RoIAlignRotated,
            "output_size, spatial_scale, sampling_ratio=0, aligned=True, clockwise=False",
        ),
        (ops.RoIAlignRotated.forward, "input, rois"),
        (ops.roi_align_rotated, f"input, rois, {parameters(ops.RoIAlignRotated)}"),
        (ops.DeformRoIPool, "output_size, spatial_scale=1.0, sampling_ratio=0, gamma=0.1"),
        (ops.DeformRoIPool.forward, "input, rois, offset=None"),
        (ops.deform_roi_pool, f"input, rois, offset, {parameters(ops.DeformRoIPool)}"),
        (ops.nms_rotated, "dets, scores, iou_threshold, labels=None, clockwise=True"),
        (
            ops.soft_nms,
            "boxes, scores, iou_threshold=0.3, sigma=0.5, min_score=0.001, method='linear', "
            "offset=0, labels=None",
        ),
    ],
    ids=lambda value: getattr(value, "__qualname__", ""),
)
def test_signatures(ours, original):
    assert parameters(ours) == original


def test_the_originals_other_keywords():
    want = ops.roi_align_rotated(X, ROTATED, 3, 0.25, 2, clockwise=True)
    config = {"out_size": 3, "sample_num": 2, "clockwise": True, "spatial_scale": 0.25}
    assert torch.equal(ops.RoIAlignRotated(**config)(X, ROTATED), want)
    assert torch.equal(ops.roi_align_rotated(X, ROTATED, **config), want)
    assert ops.RoIAlignRotated(**config).output_size == (3, 3)
    with pytest.raises(TypeError, match="out_size is another name for output_size"):
        ops.RoIAlignRotated(output_size=3, **config)

    got = ops.rroi_align(data=X, rois=ROTATED, pooled_size=(2, 3), spatial_scale=0.25)
    assert torch.equal(got, ops.rroi_align(X, ROTATED, (2, 3), 0.25))

    corners, scores = torch.tensor([[0.0, 0, 4, 4], [0, 0, 4, 2]]), torch.tensor([0.5, 0.75])
    assert ops.soft_nms(corners, scores.numpy(), iou_thr=0.6)[0][:, 4].tolist() == [0.75, 0.5]


@pytest.mark.parametrize("detector", [FasterRCNN, MaskRCNN, KeypointRCNN])
def test_torchvisions_detectors_take_our_pooler(detector):
    backbone = torch.nn.Conv2d(3, 8, 16, 16)
    backbone.out_channels = 8
    names = [name for name in inspect.signature(detector).parameters if name.endswith("roi_pool")]
    poolers = {name: ops.MultiScaleRoIAlign(["0"], 7, 2) for name in names}
    anchors = torchvision.models.detection.rpn.AnchorGenerator()
    model = detector(backbone, 2, rpn_anchor_generator=anchors, **poolers)
    assert all(getattr(model.roi_heads, name) is pooler for name, pooler in poolers.items())


def scripted(module):
    """Through a file, as it is deployed."""
    file = io.BytesIO()
    torchscript.save(torchscript.script(module), file)
    file.seek(0)
    return torchscript.load(file)


each_transform = pytest.mark.parametrize("transform", [scripted, torch.fx.symbolic_trace])


@each_transform
@pytest.mark.parametrize("name", [name for name in FUNCTIONS if "pyramid" not in name])
def test_modules(name, transform):
    function = FUNCTIONS[name]
    inputs = function.requiring_gradients(function.inputs())
    got, want = (
        with_gradients(m, inputs) for m in (transform(function.function), function.function)
    )
    torch.testing.assert_close(got, want, rtol=0, atol=0)


@each_transform
@pytest.mark.parametrize("size", [3, (2, 3), [2, 3]])
@pytest.mark.parametrize("rois", [UPRIGHT, [UPRIGHT[:3, 1:], UPRIGHT[3:, 1:]]], ids=["one", "list"])
def test_each_form_of_the_arguments(rois, size, transform):
    want = torchvision.ops.roi_pool(X, rois, size, 1)
    assert torch.equal(transform(ops.RoIPool(size, 1))(X, rois), want)


def calling(x: torch.Tensor, rois: torch.Tensor):
    return ops.roi_pool(x, [rois[:, 1:]], (2, 3)) + ops.multi_scale_roi_align(
        [x, x], rois, [2, 3], [0.5, 0.25], aligned=True
    )


@each_transform
def test_functions_inside_a_users_own(transform):
    assert torch.equal(transform(calling)(X, UPRIGHT), calling(X, UPRIGHT))
    assert torch.equal(torchscript.script(ops.roi_pool)(X, UPRIGHT, 2), ops.roi_pool(X, UPRIGHT, 2))


@each_transform
@pytest.mark.parametrize("has_run", [False, True])
@pytest.mark.parametrize("rotated", [False, True])
def test_pyramids(rotated, has_run, transform):
    kind = ops.MultiScaleRoIAlignRotated if rotated else ops.MultiScaleRoIAlign
    inputs = (MAPS, [boxes(9, turn=1)[:, 1:] * 9], [(128, 160)]) if rotated else PYRAMID_INPUTS
    pooler, want = kind(["0", "1"], 3, 2), kind(["0", "1"], 3, 2)(*inputs)
    if has_run:
        pooler(*inputs)
    assert torch.equal(transform(pooler)(*inputs), want)
    assert torch.equal(pooler(*inputs), want)


def test_a_scriptable_detector_stays_scriptable():
    image = torch.rand(3, 96, 128, generator=torch.Generator().manual_seed(0))
    model = detectors.detector("fasterrcnn_mobilenet_v3_large_fpn", image, proposals=50)
    _, got = torchscript.script(detectors.with_our_poolers(model))([image])
    assert len(got[0]["boxes"]) > 0
    torch.testing.assert_close(got, model([image]), rtol=1e-3, atol=1e-3)


TRAINS = """
    from ortops.export import MultiScaleRoIAlign
    x = torch.ones(1, 1, 8, 8, requires_grad=True)
    pooler = MultiScaleRoIAlign(["0"], 2, 2)
    pooler({"0": x}, [torch.tensor([[1.0, 1, 5, 5]])], [(8, 8)]).sum().backward()
    print("sum", x.grad.sum().item())
"""


def test_without_torchvision():
    prelude = """
    import sys, torch
    sys.modules["torchvision"] = None
    """
    assert python(prelude + TRAINS) == "sum 4.0\n"


@pytest.mark.parametrize("hook_too", [False, True])
def test_without_the_deprecated_members_of_torch_onnx(hook_too):
    prelude = f"""
    import sys, torch, torch.onnx
    del torch.onnx.symbolic_helper
    sys.modules["torch.onnx.symbolic_helper"] = None
    if {hook_too}:
        del torch.onnx.register_custom_op_symbolic
    """
    exports = """
    from ortops.export import RoIPool
    print(*torch.onnx.export(RoIPool(2).eval(), (x, torch.zeros(1, 5))).model.graph)
    """
    output = python(prelude + TRAINS + exports)
    assert "sum 4.0" in output
    assert "ortops::RoIPool" in output
