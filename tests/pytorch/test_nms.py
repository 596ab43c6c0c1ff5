"""The suppression functions: beside torchvision's, with labels, compiled and exported."""

import numpy as np
import pytest
import torch
import torchvision
from onnxruntime.transformers.float16 import convert_float_to_float16

from ortops import export as ops
from support import torchscript
from support.exporting import EXPORTERS, assert_matches_eager, custom_nodes
from support.models import session_for
from support.torch_cases import SUPPRESSIONS, Call, corners, detections

each_node = pytest.mark.parametrize("node", SUPPRESSIONS)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("threshold", [0, 0.1, 0.3, 1 / 3, 0.5, 0.7, 1.0])
@pytest.mark.parametrize("count", [0, 1, 300, 3000])
def test_nms_equals_torchvisions(count, threshold, dtype):
    """Small whole numbers bring IoUs onto the threshold."""
    torch.manual_seed(count)
    low = torch.randint(int(count**0.5) + 1, (count, 2))
    boxes = torch.cat([low, low + torch.randint(-1, 7, (count, 2))], dim=1).to(dtype)
    # In float64 they differ where float32 would tie.
    scores = torch.rand(count).round(decimals=2).to(dtype) + torch.rand(count, dtype=dtype) * 1e-12
    scores[5::50] = torch.nan
    assert torch.equal(
        ops.nms(boxes, scores, threshold), torchvision.ops.nms(boxes, scores, threshold)
    )


@pytest.mark.parametrize(
    "dtype", [torch.int64, torch.int32, torch.uint8, torch.float32, torch.bool]
)
@pytest.mark.parametrize("count", [0, 200, 2000])
def test_batched_nms_equals_torchvisions(count, dtype):
    dets, scores, labels = detections(count)
    arguments = corners(dets), scores, labels.to(dtype), 0.4
    assert torch.equal(ops.batched_nms(*arguments), torchvision.ops.batched_nms(*arguments))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@each_node
def test_half_precision_is_computed_in_float32(node, dtype):
    dets, scores, labels = detections(60)
    dets, scores = dets.round().to(dtype), scores.to(dtype)
    *got, kept = SUPPRESSIONS[node](dets, scores, labels)
    *want, right = SUPPRESSIONS[node](dets.float(), scores.float(), labels)
    torch.testing.assert_close([kept, *got], [right, *(y.to(dtype) for y in want)], rtol=0, atol=0)


@pytest.mark.parametrize("method", ["naive", "linear", "gaussian"])
def test_soft_nms_with_labels_is_that_of_each_label_merged(method):
    dets, scores, labels = detections(200)
    found, kept = ops.soft_nms(corners(dets), scores, method=method, labels=labels)
    assert (found[1:, 4] <= found[:-1, 4]).all()
    for label in range(3):
        own = (labels == label).nonzero()[:, 0]
        want, right = ops.soft_nms(corners(dets[own]), scores[own], method=method)
        assert torch.equal(kept[labels[kept] == label], own[right])
        assert torch.equal(found[labels[kept] == label], want)


def test_rotated_suppression_follows_labels_and_the_direction_of_angles():
    # Two thin boxes that lie along the line between their centres, if angles turn clockwise.
    dets = torch.tensor([[0, 0, 20, 1, torch.pi / 4], [2, 2, 20, 1, torch.pi / 4]])
    scores = torch.tensor([0.25, 0.5])
    found, kept = ops.nms_rotated(dets, scores, 0.5)
    assert (kept.tolist(), found.tolist()) == ([1], [[*dets[1].tolist(), 0.5]])
    assert ops.nms_rotated(dets, scores, 0.5, clockwise=False)[1].tolist() == [1, 0]
    assert ops.nms_rotated(dets, scores, 0.5, torch.tensor([3, 70]))[1].tolist() == [1, 0]


def test_soft_suppression_takes_arrays():
    found, kept = ops.soft_nms(np.float32([[0, 0, 4, 4], [0, 0, 4, 2]]), np.float32([0.5, 0.75]))
    assert (kept.tolist(), found[:, 4].tolist()) == ([1, 0], [0.75, 0.25])
    assert isinstance(found, np.ndarray)


@each_node
def test_compile(node):
    torch.compiler.reset()
    compiled = torch.compile(SUPPRESSIONS[node], fullgraph=True, dynamic=True, backend="aot_eager")
    for count in (30, 50):
        inputs = detections(count)
        torch.testing.assert_close(compiled(*inputs), SUPPRESSIONS[node](*inputs))


def test_compile_with_a_threshold_that_varies():
    torch.compiler.reset()
    compiled = torch.compile(ops.nms, fullgraph=True, dynamic=True, backend="aot_eager")
    dets, scores, _ = detections(50)
    for threshold in (0.1, 0.3, 0.5):
        arguments = corners(dets), scores, threshold
        assert torch.equal(compiled(*arguments), torchvision.ops.nms(*arguments))


def scriptable(boxes: torch.Tensor, dets: torch.Tensor, scores: torch.Tensor, labels: torch.Tensor):
    upright = ops.nms(boxes, scores, 0.3), ops.batched_nms(boxes, scores, labels, 0.3)
    return upright, ops.nms_rotated(dets, scores, 0.3), ops.nms_rotated(dets, scores, 0.3, labels)


@pytest.mark.parametrize("transform", [torchscript.script, torch.fx.symbolic_trace])
def test_script_and_fx(transform):
    inputs = corners(detections(40)[0]), *detections(40)
    torch.testing.assert_close(transform(scriptable)(*inputs), scriptable(*inputs))


@pytest.mark.parametrize("export", EXPORTERS)
@each_node
def test_one_node_whose_number_of_boxes_stays_dynamic(node, export):
    def detect(dets, scores, labels):
        chosen = scores > 0
        *found, kept = SUPPRESSIONS[node](dets[chosen], scores[chosen], labels[chosen])
        return *found, labels[chosen][kept], torch.ones(kept.shape[0])

    # No box of the sample gets as far as the node.
    model = export(Call(detect).eval(), detections(8, sign=-1), [(0,)] * 3)
    assert [own.op_type for own in custom_nodes(model.graph)] == [node.split(",")[0]]
    assert_matches_eager(model, Call(detect), detections(40), detections(1), detections(5, sign=-1))


@pytest.mark.parametrize("export", EXPORTERS[:2])
@each_node
def test_ties_keep_their_order_across_labels_and_after_the_float16_converter(node, export):
    module = Call(lambda *inputs: SUPPRESSIONS[node](*inputs)[-1]).eval()
    dets = torch.tensor([[10.0 * k, 0, 4, 4, 0] for k in range(20)])
    inputs = dets, torch.full((20,), 0.5), torch.arange(20) % 2
    assert module(*inputs).tolist() == list(range(20))
    model = export(module, inputs, [(0,)] * 3)
    for session in (
        session_for(model),
        session_for(convert_float_to_float16(model, keep_io_types=True)),
    ):
        feeds = {own.name: x.numpy() for own, x in zip(session.get_inputs(), inputs, strict=False)}
        assert session.run(None, feeds)[0].tolist() == list(range(20))


def test_the_directions_of_angles_are_as_documented():
    """A thin box points at a spot down and to the right, if it turns clockwise."""
    x, box = torch.zeros(1, 1, 33, 33), torch.tensor([[16, 16, 22.6, 0.5, torch.pi / 4]])
    x[..., 21:27, 21:27] = 1
    degrees = box * torch.tensor([1, 1, 1, 1, 180 / torch.pi])
    assert not ops.rroi_align(x, [degrees], 1)
    for pool, maps, scale in [
        (ops.roi_align_rotated, x, 1),
        (ops.multi_scale_roi_align_rotated, [x], [1]),
    ]:
        assert not pool(maps, [box], 1, scale)
        assert pool(maps, [box], 1, scale, clockwise=True)
    assert ops.rotated_feature_align(x, box.expand(33 * 33, 5), 1, points=5)[0, 0, 0, 0]
