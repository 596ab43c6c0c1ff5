"""Files written for opset 1 keep their meaning. Add to tests/stored, but never change a file there.

Each holds one node, its inputs, and as further outputs the results that it must give.
"""

import onnxruntime
import pytest

import ortops
from ortops._schema import describe
from support.cases import ROOT, Case, assert_outputs
from support.models import session_options


@pytest.mark.parametrize("op", describe().schemas)
def test_a_stored_model(op):
    options = session_options()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    results = ortops.InferenceSession(ROOT / "tests" / "stored" / f"{op}.onnx", options).run(
        None, {}
    )
    count = len(results) // 2
    assert results[0].size > 0
    assert_outputs(Case(op, {}, [], count), results[:count], results[count:])
