"""Builds small ONNX models, and sessions for them."""

import os
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import ortops
from ortops._schema import describe


def value_info(name, array, shape=None):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape)


def make_model(nodes, inputs, outputs, opset=17, **graph):
    """`outputs` are value infos, or names whose type is left to the runtime."""
    outputs = [helper.make_empty_tensor_value_info(o) if isinstance(o, str) else o for o in outputs]
    imports = [("", opset), ("ortops", 1), ("mmcv", 1), ("mmdeploy", 1)]
    return helper.make_model(
        helper.make_graph(nodes, "test", inputs, outputs, **graph),
        opset_imports=[helper.make_opsetid(*entry) for entry in imports],
        ir_version=8,
    )


def feeds(case):
    return {f"in{index}": array for index, array in enumerate(case.inputs)}


def node_of(case, inputs=None, outputs=None):
    domain = describe().schemas[case.op].domains[0] if case.domain is None else case.domain
    outputs = outputs or [f"out{index}" for index in range(case.output_count)]
    inputs = inputs or list(feeds(case))
    return helper.make_node(case.op, inputs, outputs, domain=domain, **case.attributes)


def model_of(case, opset=17):
    node = node_of(case)
    inputs = [value_info(name, array) for name, array in feeds(case).items()]
    return make_model([node], inputs, list(node.output), opset)


def session_options(threads=1):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    return options


def session_for(model, threads=1, providers=("CPUExecutionProvider",)):
    return ortops.InferenceSession(model.SerializeToString(), session_options(threads), providers)


def openmmlab_detector(name):
    """The path of a whole exported detector, and an input with its results."""
    if "ORTOPS_MODELS" not in os.environ:
        pytest.skip("ORTOPS_MODELS does not name a folder of exported detectors")
    path = Path(os.environ["ORTOPS_MODELS"], f"{name}.onnx")
    return path, np.load(path.with_suffix(".npz"))


def between_convolutions(case, weights):
    """Conv, the case's node, Conv. Sizes other than the channels are symbols."""
    x, *others = feeds(case)
    nodes = [
        helper.make_node("Conv", [x, "first"], ["features"]),
        node_of(case, ["features", *others], ["pooled"]),
        helper.make_node("Conv", ["pooled", "second"], ["y"]),
    ]
    inputs = [
        value_info(
            name, array, ["N", array.shape[1], "H", "W"] if name == x else ["R", *array.shape[1:]]
        )
        for name, array in feeds(case).items()
    ]
    initializers = [numpy_helper.from_array(weights, name) for name in ("first", "second")]
    return make_model(
        nodes, inputs, [value_info("y", weights, [None] * 4)], initializer=initializers
    )


def extensions_library():
    """That of onnxruntime-extensions, which `make` puts in the environment."""
    if not (found := list(Path(sys.prefix).glob("extensions/onnxruntime_extensions/*.so"))):
        pytest.skip("onnxruntime-extensions is not installed")
    return found[0]
