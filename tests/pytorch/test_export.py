import onnx
import pytest
import torch

from ortops import export as ops
from support.exporting import EXPORTERS, assert_matches_eager, custom_nodes, default_exporter
from support.lowering import lowered
from support.torch_cases import FUNCTIONS, Call, boxes, features

OTHER_SIZES = [(1, 14, 7, 9), (3, 6, 20, 1), (2, 9, 11, 0)]


@pytest.mark.parametrize("export", EXPORTERS)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_one_node_that_runs_at_other_sizes(name, export):
    function = FUNCTIONS[name]
    model = export(function.module(), function.inputs(), function.dynamic_axes())
    onnx.checker.check_model(model)
    (node,) = (node for node in model.graph.node if node.op_type != "Constant")
    assert node.op_type == function.node
    assert "" not in node.input

    output = model.graph.output[0].type.tensor_type
    known = [size.dim_value if size.HasField("dim_value") else None for size in output.shape.dim]
    channels = function.module()(*function.inputs()).shape[1]
    assert output.elem_type == onnx.TensorProto.FLOAT
    sides = [None, None] if name in ("corner_pool", "rotated_feature_align") else [3, 5]
    assert known == ([None, None, 12] if name == "attention" else [None, channels, *sides])
    for own in [model, lowered(model)] if export is default_exporter else [model]:
        assert_matches_eager(own, function.module(), *(function.inputs(*s) for s in OTHER_SIZES))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_no_argument_is_needed(name):
    function = FUNCTIONS[name]
    model = torch.onnx.export(function.module(), function.inputs()).model_proto
    assert_matches_eager(model, function.module(), function.inputs())


@pytest.mark.parametrize("export", EXPORTERS[:2])
@pytest.mark.parametrize("box_type", [torch.float16, torch.float32])
def test_half_precision(export, box_type):
    function = FUNCTIONS["deformable_psroi_pool"]

    def inputs(*sizes):
        x, rois, trans = function.inputs(*sizes)
        return x.half(), rois.to(box_type), trans.half()

    model = export(function.module(), inputs(), function.dynamic_axes())
    assert len(model.graph.node) == 1
    assert_matches_eager(model, function.module(), inputs(*OTHER_SIZES[0]))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_inside_cond(name):
    function = FUNCTIONS[name]

    def branching(*tensors):
        def pool(*own):
            return function.function(*own)

        return torch.cond(tensors[0].sum() > 0, pool, lambda *own: pool(*own) * 2, tensors)

    x, *others = function.inputs()
    model = default_exporter(Call(branching).eval(), (x, *others), function.dynamic_axes())
    assert [node.op_type for node in custom_nodes(model.graph)] == [function.node] * 2
    x, *others = function.inputs(height=12)
    assert_matches_eager(model, Call(branching), (x, *others), (-x, *others))


@pytest.mark.parametrize("export", EXPORTERS)
def test_lists_of_boxes_whose_count_depends_on_the_data(export):
    def head(x, first, second):
        chosen = [first[first[:, 0] > 8], second]
        return ops.roi_pool(x, chosen, (3, 5), 0.25).flatten(1) + 1

    def inputs(first, second):
        return features(2, 9, 11), boxes(first)[:, 1:].clone(), boxes(second)[:, 1:].clone()

    model = export(Call(head).eval(), inputs(5, 3), [(2, 3), (0,), (0,)])
    assert len(list(custom_nodes(model.graph))) == 1
    assert_matches_eager(model, Call(head), inputs(9, 1), inputs(1, 0), inputs(0, 0))
