"""The ways in which users export a model."""

import io

import onnx
import torch
from torch.export import Dim

from support.models import session_for


def dynamic_shapes(axes):
    return (tuple(dict.fromkeys(own, Dim.DYNAMIC) for own in axes),)


def default_exporter(module, inputs, axes):
    shapes = dynamic_shapes(axes)
    return torch.onnx.export(module, inputs, dynamic_shapes=shapes, verbose=False).model_proto


def torchscript_exporter(module, inputs, axes):
    names, file = [f"in{index}" for index in range(len(inputs))], io.BytesIO()
    dynamic = {
        name: {axis: f"{name}_{axis}" for axis in own}
        for name, own in zip(names, axes, strict=True)
    }
    torch.onnx.export(module, inputs, file, dynamo=False, input_names=names, dynamic_axes=dynamic)
    return onnx.load_from_string(file.getvalue())


def saved_program(module, inputs, axes):
    file = io.BytesIO()
    torch.export.save(
        torch.export.export(module, inputs, dynamic_shapes=dynamic_shapes(axes)), file
    )
    file.seek(0)
    return torch.onnx.export(torch.export.load(file), verbose=False).model_proto


EXPORTERS = [default_exporter, torchscript_exporter, saved_program]


def custom_nodes(graph):
    for node in graph.node:
        if node.domain:
            yield node
        for attribute in node.attribute:
            yield from custom_nodes(attribute.g)


def assert_matches_eager(model, module, *input_sets):
    session = session_for(model)
    for inputs in input_sets:
        feeds = {i.name: t.numpy() for i, t in zip(session.get_inputs(), inputs, strict=True)}
        want = module(*inputs)
        want = list(want) if isinstance(want, tuple) else [want]
        torch.testing.assert_close([torch.from_numpy(y) for y in session.run(None, feeds)], want)
