"""Inside `for_torchvision`, torchvision's own functions and detectors run and export as ours."""

import contextlib
import threading

import onnx
import pytest
import torch
import torchvision
from torch.export import Dim
from torchvision.ops import batched_nms

import ortops
from ortops import export as ops
from support import detectors, torchscript
from support.exporting import EXPORTERS, assert_matches_eager, custom_nodes
from support.torch_cases import Call, Recorder, boxes, features

X, ROIS, SCORES = features(1, 16, 20), boxes(9), torch.rand(9)
CALLS = {
    "nms": lambda: torchvision.ops.nms(ROIS[:, 1:], SCORES, 0.3),
    "batched_nms, imported by name": lambda: batched_nms(
        ROIS[:, 1:], SCORES, idxs=SCORES > 0.5, iou_threshold=0.3
    ),
    "roi_align": lambda: torchvision.ops.roi_align(X, ROIS, 2),
    "RoIAlign": lambda: torchvision.ops.RoIAlign(2, 0.5, 2, True)(X, ROIS),
    "RoIPool": lambda: torchvision.ops.RoIPool(2, 0.5)(X, ROIS),
    "PSRoIPool": lambda: torchvision.ops.PSRoIPool(2, 0.5)(X, ROIS),
    "PSRoIAlign": lambda: torchvision.ops.PSRoIAlign(2, 0.5, -1)(X, ROIS),
    "MultiScaleRoIAlign": lambda: torchvision.ops.MultiScaleRoIAlign("01", 2, 2)(
        {"0": X, "1": X[..., ::2, ::2]}, [ROIS[:, 1:] * 9], [(128, 160)]
    ),
}


def runs_on_ours(call=CALLS["nms"]):
    with Recorder() as recorder:
        call()
    return len(recorder.calls) == 1


@pytest.mark.parametrize("error", [None, KeyError])
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_only_inside_the_block(call, error):
    want = call()
    with contextlib.suppress(KeyError), ops.for_torchvision():
        assert runs_on_ours(call)
        torch.testing.assert_close(call(), want)
        if error:
            raise error
    assert not runs_on_ours(call)
    assert torch.equal(call(), want)


def test_blocks_may_nest_and_overlap_between_threads():
    entered, may_leave = threading.Event(), threading.Event()

    def other():
        with ops.for_torchvision():
            entered.set()
            may_leave.wait()

    thread = threading.Thread(target=other)
    with ops.for_torchvision():
        with ops.for_torchvision():
            thread.start()
            entered.wait()
        assert runs_on_ours()
    outlasts = runs_on_ours()
    may_leave.set()
    thread.join()
    assert outlasts
    assert not runs_on_ours()


def test_torchscript_remembers_nothing_of_the_block():
    with ops.for_torchvision():
        assert "ortops" in str(torchscript.script(torchvision.ops.ps_roi_pool).inlined_graph)
    assert "ortops" not in str(torchscript.script(torchvision.ops.nms).inlined_graph)


class Rfcn(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.maps = torch.nn.Conv2d(12, (3 + 4) * 9, 1)
        self.classes, self.boxes = (
            torchvision.ops.PSRoIPool(3, 0.25),
            torchvision.ops.PSRoIAlign(3, 0.25, 2),
        )

    def forward(self, x, rois):
        classes, boxes = self.maps(x).split([27, 36], dim=1)
        scores, labels = self.classes(classes, rois).mean((2, 3)).max(1)
        boxes = rois[:, 1:] + self.boxes(boxes, rois).mean((2, 3))
        return boxes[batched_nms(boxes, scores, labels, 0.3)]


@pytest.mark.parametrize("export", EXPORTERS)
def test_a_plain_rfcn(export):
    torch.manual_seed(0)
    model = Rfcn().eval()
    with ops.for_torchvision():
        file = export(Call(model).eval(), (X, ROIS), [(2, 3), (0,)])
    assert [node.op_type for node in custom_nodes(file.graph)] == [
        "PSRoIPool",
        "PSRoIAlign",
        "BatchedNMS",
    ]
    assert_matches_eager(file, model, (features(1, 11, 12), boxes(40)))


def picture(height, width):
    return torch.rand(3, height, width, generator=torch.Generator().manual_seed(height))


def exported(model, image, path, dynamo=True):
    sides = {1: Dim("height"), 2: Dim("width")}
    settings = {"dynamic_shapes": ([sides],)} if dynamo else {"dynamic_axes": {"image": [1, 2]}}
    with ops.for_torchvision():
        torch.onnx.export(
            model, ([image],), path, dynamo=dynamo, input_names=["image"], verbose=False, **settings
        )
    return ortops.InferenceSession(path)


def by_place(detections):
    """Scores that are nearly equal can come in either order."""
    order = (detections[0] @ torch.tensor([1.0, 3.1, 9.7, 31.3])).argsort()
    return [tensor[order] for tensor in detections]


def count_detections(session, model, image):
    """After comparing them with those of the stock model."""
    got = by_place(list(map(torch.from_numpy, session.run(None, {"image": image.numpy()}))))
    want = by_place(list(model([image])[0].values()))
    torch.testing.assert_close(got, want, rtol=1e-3, atol=2e-3)
    return len(want[0])


def our_nodes(path):
    return sorted(node.op_type for node in custom_nodes(onnx.load(path).graph))


SIZES = [(96, 128), (200, 120), (64, 256)]


def check_with_no_detections(model, path):
    """A weight of the file is changed, so that the graph is the one that was exported with some."""
    for name, shift in [("cls_score.bias", [1e4] + [0] * 90), ("cls_logits.bias", [-1e4] * 15)]:
        (weight,) = (value for key, value in model.state_dict().items() if key.endswith(name))
        weight += torch.tensor(shift[: len(weight)])
        file = onnx.load(path)
        (stored,) = (item for item in file.graph.initializer if item.name.endswith(name))
        stored.CopyFrom(onnx.numpy_helper.from_array(weight.numpy(), stored.name))
        onnx.save(file, path)
        assert count_detections(ortops.InferenceSession(path), model, picture(80, 128)) == 0


@pytest.mark.parametrize(
    ("name", "poolers"),
    [
        ("fasterrcnn_mobilenet_v3_large_fpn", 1),
        pytest.param("small_mask_rcnn", 2, marks=pytest.mark.slow),
    ],
)
def test_two_stages_through_the_default_exporter(name, poolers, tmp_path):
    model, path = detectors.detector(name, picture(96, 128), proposals=50), tmp_path / "model.onnx"
    model.rpn.score_thresh = 0.05
    torch.nn.init.uniform_(model.rpn.head.cls_logits.bias, 0, 0.01)  # Zeros would not be stored.
    for pooler in model.modules():
        if isinstance(pooler, torchvision.ops.MultiScaleRoIAlign):
            pooler.scales = None  # As in a model that has never run.
    session = exported(model, picture(160, 200), path)
    assert our_nodes(path) == ["BatchedNMS"] * 2 + ["MultiScaleRoIAlign"] * poolers
    assert sum(count_detections(session, model, picture(*sides)) > 0 for sides in SIZES) >= 2
    # First no box scores, and then there is not even a proposal.
    check_with_no_detections(model, path)


@pytest.mark.parametrize(
    "name", ["small_mask_rcnn", pytest.param("keypointrcnn_resnet50_fpn", marks=pytest.mark.slow)]
)
def test_two_stages_through_the_torchscript_exporter(name, tmp_path):
    model = detectors.detector(name, picture(96, 128), proposals=5)
    model.roi_heads.score_thresh = 0
    session = exported(model, picture(96, 128), tmp_path / "model.onnx", dynamo=False)
    assert our_nodes(tmp_path / "model.onnx") == ["BatchedNMS"] * 2 + ["MultiScaleRoIAlign"] * 2
    assert sum(count_detections(session, model, picture(*sides)) > 0 for sides in SIZES) >= 2


def test_pasted_masks_are_torchvisions():
    from ortops.export._detectors import paste_masks_in_image
    from torchvision.models.detection import roi_heads

    corners = torch.cat([boxes(30)[:, 1:], torch.tensor([[0, 0, 50, 46], [7, 7, 7.2, 7.2]])])
    arguments = torch.rand(32, 1, 28, 28), corners, (46, 50)
    torch.testing.assert_close(
        paste_masks_in_image(*arguments), roi_heads.paste_masks_in_image(*arguments)
    )


@pytest.mark.slow
@pytest.mark.parametrize("dynamo", [True, False])
@pytest.mark.parametrize(
    "name", ["ssdlite320_mobilenet_v3_large", "retinanet_resnet50_fpn", "fcos_resnet50_fpn"]
)
def test_one_stage(name, dynamo, tmp_path):
    torch.manual_seed(0)
    sizes = {} if name.startswith("ssd") else {"min_size": 160, "max_size": 400}
    settings = {
        "weights_backbone": None,
        "num_classes": 3,
        "score_thresh": 0.005,
        "detections_per_img": 10,
    }
    model = torchvision.models.get_model(name, **settings, **sizes)
    detectors.fit_batch_norms(model, torch.rand(2, 3, 320, 320))
    session = exported(model.eval(), picture(160, 200), tmp_path / "model.onnx", dynamo)
    assert our_nodes(tmp_path / "model.onnx") == ["BatchedNMS"]
    assert sum(count_detections(session, model, picture(*sides)) > 0 for sides in SIZES) >= 2
