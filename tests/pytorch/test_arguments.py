import numpy as np
import pytest
import torch

from ortops import export as ops
from support.torch_cases import boxes, features

X, BOXES = features(2, 9, 11), boxes(4)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ops.corner_pool(X, "up"), ValueError, "mode is 'up'"),
        (lambda: ops.CornerPool(0), ValueError, "mode is 0"),
        (lambda: ops.corner_pool(X[0], "top"), ValueError, "input has 3 dimensions"),
        (lambda: ops.corner_pool(X.long(), "top"), TypeError, "input is torch.int64"),
        (lambda: ops.corner_pool(X.numpy(), "top"), TypeError, "input is a ndarray"),
        (lambda: ops.roi_pool(X, BOXES.long(), 2), TypeError, "boxes is torch.int64"),
        (lambda: ops.roi_pool(X, BOXES[0], 2), ValueError, "boxes has 1 dimensions"),
        (lambda: ops.roi_pool(X, BOXES.to("meta"), 2), ValueError, "boxes is on meta, but input"),
        (lambda: ops.roi_pool(X, BOXES[:, 1:], 2), ValueError, r"boxes has shape \[4,4\]"),
        (
            lambda: ops.roi_pool(X, [BOXES[:, 1:], BOXES], 2),
            ValueError,
            r"boxes\[1\] has 5 columns",
        ),
        (lambda: ops.roi_pool(X, [], 2), ValueError, "boxes is an empty list"),
        (
            lambda: ops.roi_pool(X, BOXES + 2, 2),
            ValueError,
            r"boxes\[0\] has batch index 2, but input",
        ),
        (lambda: ops.roi_pool(X, BOXES, (1, 2, 3)), TypeError, r"output_size is \(1, 2, 3\)"),
        (lambda: ops.roi_pool(X, BOXES, 2.5), TypeError, "output_size is 2.5"),
        (lambda: ops.roi_pool(X, BOXES, (2, 0)), ValueError, r"output_size\[1\] is 0"),
        (lambda: ops.roi_pool(X, BOXES, 2, -1.0), ValueError, "spatial_scale is -1"),
        (lambda: ops.rroi_align(X, BOXES, 2), ValueError, r"boxes has shape .* \[R,6\]"),
        (lambda: ops.deformable_psroi_pool(X, BOXES, X, 2), ValueError, "trans has shape"),
        (
            lambda: ops.deformable_psroi_pool(X, BOXES, None, 7, group_size=7),
            ValueError,
            "input has 12",
        ),
        (lambda: ops.soft_nms(BOXES[:, 1:], BOXES[:, 0], method="hard"), ValueError, "method is"),
        (lambda: ops.nms(BOXES, BOXES[:, 0], 0.5), ValueError, r"boxes has shape \[4,5\]"),
        (lambda: ops.nms(BOXES[:, 1:], BOXES[:, 0], np.nan), ValueError, "iou_threshold is nan"),
        (
            lambda: ops.batched_nms(BOXES[:, 1:], BOXES[:, 0], [1] * 4, 0.5),
            TypeError,
            "idxs is a list",
        ),
        (
            lambda: ops.batched_nms(BOXES[:, 1:], BOXES[:, 0], BOXES, 0.5),
            ValueError,
            "idxs has shape",
        ),
        (
            lambda: ops.ps_roi_pool(X, BOXES, (2, 4)),
            ValueError,
            r"input has 12 .* output_size\[0\]",
        ),
        (lambda: ops.rotated_feature_align(X, BOXES), ValueError, "best_rbboxes has shape"),
        (lambda: ops.nms_rotated(BOXES, BOXES[1:, 0], 0.5), ValueError, "scores has shape"),
    ],
)
def test_errors_name_the_argument(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_list_has_the_boxes_of_each_image():
    first, second = boxes(3), boxes(2) + torch.tensor([1, 0, 0, 0, 0])
    want = ops.roi_pool(X, torch.cat([first, second]), 2, 0.25)
    assert torch.equal(ops.roi_pool(X, [first[:, 1:], second[:, 1:]], np.int64(2), 0.25), want)


def test_boxes_take_the_type_of_the_features():
    assert torch.equal(
        ops.roi_pool(X, BOXES.double(), 2), ops.roi_pool(X.double(), BOXES, 2).float()
    )


def test_mmcv_spells_no_offsets_in_two_ways():
    want = ops.deform_roi_pool(X, BOXES, torch.zeros(4, 2, 3, 5), (3, 5), 0.25)
    for offset in (None, torch.zeros(0)):
        assert torch.equal(ops.deform_roi_pool(X, BOXES, offset, (3, 5), 0.25), want)
