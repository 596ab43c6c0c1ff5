"""Small random changes to a graph, which make near misses of its patterns."""

import copy

import numpy as np
from onnx import AttributeProto, helper, numpy_helper

WORDS = {
    "padding_mode": [b"border", b"reflection"],
    "mode": [b"nearest", b"max"],
    "coordinate_transformation_mode": [b"half_pixel", b"output_half_pixel"],
}
OPERATORS = {"Add": "Sub", "Sub": "Add", "Mul": "Add", "Equal": "Greater", "Softmax": "LogSoftmax"}


def _pick(rng, items):
    return items[rng.integers(len(items))]


def _changed(rng, array):
    array = array.copy()
    if array.size > 1 and rng.random() < 0.5:
        return rng.permutation(array.ravel()).reshape(array.shape)
    if array.size:
        index = rng.integers(array.size)
        old = array.flat[index].item()
        old = old if abs(old) < 1000 else 3
        array.flat[index] = _pick(rng, [old + 1, old - 1, old * 2, old // 2, 0, -1])
    return array


def _change_attribute(rng, graph):
    item = _pick(rng, [item for node in graph.node for item in node.attribute if item.name != "to"])
    if item.type == AttributeProto.TENSOR:
        item.t.CopyFrom(numpy_helper.from_array(_changed(rng, numpy_helper.to_array(item.t))))
    elif item.type == AttributeProto.STRING:
        item.s = _pick(rng, WORDS.get(item.name, [item.s]))
    else:
        value = _changed(rng, np.array(helper.get_attribute_value(item)))
        item.CopyFrom(helper.make_attribute(item.name, value.tolist(), attr_type=item.type))


def _change_constant(rng, graph):
    if graph.initializer:
        tensor = _pick(rng, graph.initializer)
        array = _changed(rng, numpy_helper.to_array(tensor))
        tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))


def _rewire(rng, graph):
    """An input comes from an earlier node of the same type."""
    place = rng.integers(len(graph.node))
    makers = {name: node.op_type for node in graph.node[:place] for name in node.output}
    inputs = graph.node[place].input
    if inputs and (kind := makers.get(inputs[index := rng.integers(len(inputs))])):
        inputs[index] = _pick(rng, [name for name in makers if makers[name] == kind])


def _change_node(rng, graph):
    node = _pick(
        rng, [node for node in graph.node if len(node.input) > 1 or node.op_type in OPERATORS]
    )
    if node.op_type in OPERATORS and rng.random() < 0.5:
        node.op_type = OPERATORS[node.op_type]
    else:
        node.input[:] = list(rng.permutation(node.input))


def _expose(rng, graph):
    name = _pick(rng, graph.node[:-1]).output[0]
    if name not in [value.name for value in graph.output]:
        graph.output.append(helper.make_empty_tensor_value_info(name))


def mutated(model, seed):
    rng, model = np.random.default_rng(seed), copy.deepcopy(model)
    del model.graph.value_info[:]
    model.graph.output[0].type.tensor_type.ClearField("shape")
    kinds = [_change_attribute] * 3 + [_change_constant, _rewire, _rewire, _change_node, _expose]
    for _ in range(rng.integers(1, 3)):
        _pick(rng, kinds)(rng, model.graph)
    return model
