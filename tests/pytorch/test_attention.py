"""Deformable attention, against the form with grid_sample."""

import numpy as np
import pytest
import torch

from ortops import export as ops
from support import torchscript
from support.attention import grid_sample_form
from support.cases import Case, assert_close
from support.exporting import EXPORTERS, assert_matches_eager, custom_nodes, torchscript_exporter
from support.runners import SessionRunner
from support.torch_cases import Call, with_gradients
from support.zero_border_cases import ATTENTION

SHAPES = [(13, 19), (7, 10), (4, 5)]


def attention_inputs(shapes=SHAPES, queries=11, dtype=torch.float32):
    torch.manual_seed(queries)
    shape = 2, queries, 3, len(shapes), 4
    value = torch.randn(2, sum(height * width for height, width in shapes), 3, 10, dtype=dtype)
    return value, torch.rand(*shape, 2, dtype=dtype) * 1.4 - 0.2, torch.rand(shape, dtype=dtype) / 6


def results(function, shapes, inputs):
    learned = [tensor.detach().requires_grad_() for tensor in inputs]
    return with_gradients(lambda value, *others: function(value, shapes, *others), learned)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("on_pixels", [False, True])
def test_it_equals_the_grid_sample_form(dtype, on_pixels):
    """Training starts on pixels, where rounding decides which of two slopes a point gets."""
    value, locations, weights = attention_inputs(queries=200, dtype=dtype)
    if on_pixels:
        sizes = torch.tensor(SHAPES).flip(1)[:, None]
        locations = ((locations * sizes).floor() + 0.5) / sizes
    got = results(ops.multi_scale_deformable_attention, SHAPES, (value, locations, weights))
    torch.testing.assert_close(got, results(grid_sample_form, SHAPES, (value, locations, weights)))


@pytest.mark.parametrize(
    "shapes",
    [
        torch.tensor(SHAPES),
        torch.tensor(SHAPES, dtype=torch.int32),
        torch.tensor(SHAPES).t().contiguous().t(),
        list(torch.tensor(SHAPES)),
        list(np.array(SHAPES)),
        tuple(map(torch.Size, SHAPES)),
    ],
)
def test_the_forms_of_the_shapes(shapes):
    value, *others = attention_inputs()
    want = ops.multi_scale_deformable_attention(value, SHAPES, *others)
    assert torch.equal(ops.multi_scale_deformable_attention(value, shapes, *others), want)


@pytest.mark.parametrize(
    ("shapes", "error", "message"),
    [
        ([(13, 19), (7, 10), (4, 4)], ValueError, "adds up to 333 pixels, but value has 337"),
        (SHAPES[:2], ValueError, "sampling_locations has shape .* with L = 2 as in spatial_shapes"),
        ([13, 19], TypeError, "must be a tensor or a list of pairs of ints"),
        ([(13.0, 19.0)], TypeError, "must be a tensor or a list of pairs of ints"),
        (None, TypeError, "must be a tensor or a list of pairs of ints"),
        (torch.ones(3, 2), TypeError, "must be int32 or int64"),
        (torch.ones(3, dtype=torch.int64), ValueError, "has 1 dimensions, but must have 2"),
        (torch.ones(3, 3, dtype=torch.int64), ValueError, r"must be \[L,2\]"),
    ],
)
def test_wrong_shapes(shapes, error, message):
    value, *others = attention_inputs()
    with pytest.raises(error, match=message):
        ops.multi_scale_deformable_attention(value, shapes, *others)


def test_it_can_be_scripted():
    scripted, (value, *others) = (
        torchscript.script(ops.multi_scale_deformable_attention),
        attention_inputs(),
    )
    for shapes in (SHAPES, torch.tensor(SHAPES)):
        torch.testing.assert_close(
            scripted(value, shapes, *others), grid_sample_form(value, SHAPES, *others)
        )


class Encoder(torch.nn.Module):
    """Two layers of Deformable DETR's encoder, on a pyramid of any size."""

    def __init__(self, attend):
        super().__init__()
        torch.manual_seed(0)
        self.attend = attend
        self.stages = torch.nn.ModuleList(torch.nn.Conv2d(size, 32, 3, 2, 1) for size in (3, 32))
        self.layers = torch.nn.ModuleList(torch.nn.Linear(32, 32 + 4 * 2 * 3 * 3) for _ in range(2))

    def forward(self, x):
        maps = [x := stage(x) for stage in self.stages]
        shapes = [level.shape[2:] for level in maps]
        tokens = torch.cat([level.flatten(2) for level in maps], dim=2).transpose(1, 2)
        for layer in self.layers:
            value, places, logits = layer(tokens).split([32, 48, 24], dim=2)
            heads = *tokens.shape[:2], 4
            locations = places.reshape(*heads, 2, 3, 2) + 0.5
            weights = logits.reshape(*heads, 6).softmax(3).reshape(*heads, 2, 3)
            tokens = tokens + self.attend(value.reshape(*heads, 8), shapes, locations, weights)
        return tokens


@pytest.mark.parametrize("export", EXPORTERS)
def test_a_model_whose_shapes_follow_the_image(export):
    encoder = Call(Encoder(ops.multi_scale_deformable_attention)).eval()
    model = export(encoder, (torch.randn(2, 3, 24, 32),), [(0, 2, 3)])
    assert [node.op_type for node in custom_nodes(model.graph)] == [ATTENTION] * 2
    with torch.no_grad():
        assert_matches_eager(model, Encoder(grid_sample_form), (torch.randn(1, 3, 37, 21),))


@pytest.mark.parametrize("export", EXPORTERS)
def test_shapes_that_are_an_input(export):
    function = Call(ops.multi_scale_deformable_attention).eval()

    def inputs(shapes):
        value, *others = attention_inputs(shapes)
        return value, torch.tensor(shapes), *others

    model = export(function, inputs(SHAPES), [(1,), (), (), ()])
    assert_matches_eager(model, function, inputs([(5, 4), (3, 3), (1, 2)]))


def test_locations_that_the_torchscript_exporter_widens():
    def attend(value, offsets, weights):
        count = offsets.shape[1]
        rows = torch.linspace(0.5, count - 0.5, count, dtype=value.dtype) / count
        locations = rows[:, None, None, None, None] + offsets / 10
        return ops.multi_scale_deformable_attention(value, SHAPES, locations, weights)

    model = torchscript_exporter(Call(attend).eval(), attention_inputs(), [(), (), ()])
    assert_matches_eager(model, Call(attend), attention_inputs())


def test_a_model_trains_as_with_grid_sample():
    x, gradients = torch.randn(2, 3, 24, 32), []
    for attend in (ops.multi_scale_deformable_attention, grid_sample_form):
        encoder = Encoder(attend)
        gradients.append(
            torch.autograd.grad(encoder(x).square().mean(), list(encoder.parameters()))
        )
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("fields", [2, 4])
def test_the_fused_node_equals_the_steps_that_it_stands_for(fields):
    value, offsets, logits = attention_inputs()
    references = torch.rand(2, 11, 3, fields)
    centres, sides = references[:, :, None, :, None, :2], references[:, :, None, :, None, 2:]
    moves = (
        offsets / torch.tensor(SHAPES).flip(1)[:, None]
        if fields == 2
        else offsets / 4 * sides * 0.5
    )
    weights = logits.flatten(3).softmax(3).view_as(logits)
    inputs = value, torch.tensor(SHAPES), offsets.flatten(3, 4), logits.flatten(3), references
    case = Case("DeformableAttention", {"softmax": 1}, [tensor.numpy() for tensor in inputs])
    assert_close(
        SessionRunner().forward(case)[0], grid_sample_form(value, SHAPES, centres + moves, weights)
    )
