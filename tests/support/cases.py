"""A node with its inputs, and how results are compared."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]
GOLDEN = ROOT / "tests" / "golden"


@dataclass
class Case:
    op: str
    attributes: dict
    inputs: list
    output_count: int = 1
    domain: str | None = None

    def but(self, **attributes):
        """The same case with other attributes; None removes one."""
        merged = self.attributes | attributes
        return replace(self, attributes={k: v for k, v in merged.items() if v is not None})

    def with_input(self, index, value):
        return replace(self, inputs=[*self.inputs[:index], value, *self.inputs[index + 1 :]])


@dataclass
class Golden:
    case: Case
    outputs: list
    output_gradient: np.ndarray | None = None
    gradients: dict = field(default_factory=dict)  # By the index of the input.


def load_golden(name):
    with np.load(GOLDEN / f"{name}.npz") as archive:
        arrays = dict(archive)
    meta = json.loads(str(arrays.pop("meta")))

    def pick(names):
        return [arrays[name] for name in names if name in arrays]

    inputs = pick(meta.get("inputs", ["X", "rois", "trans"]))
    outputs = pick(meta.get("outputs", ["Y", "argmaxes", "top_count"]))
    case = Case(meta["op"], meta["attrs"], inputs, len(outputs), meta.get("domain"))
    gradients = {index: arrays[key] for index, key in [(0, "dX"), (2, "dtrans")] if key in arrays}
    return Golden(case, outputs, arrays.get("dY"), gradients)


GOLDEN_NAMES = sorted(f"{path.parent.name}/{path.stem}" for path in GOLDEN.glob("*/*.npz"))
GRADIENT_NAMES = [name for name in GOLDEN_NAMES if load_golden(name).gradients]

EXACT_OPS = {"MMCVCornerPool", "RoIPool", "cummax", "cummin"}
# A float16 result is rounded once, so it is within half a unit of the float32 one.
TOLERANCES = {np.float16: 2**-11 + 1e-5, np.float32: 1e-5, np.float64: 1e-12}


def assert_close(got, want, tolerance=None):
    """The error is |got - want| / max(1, |want|). What is not finite must match exactly."""
    want = np.asarray(want)
    assert got.shape == want.shape
    finite = np.isfinite(want)
    np.testing.assert_array_equal(got[~finite], want[~finite])
    error = np.abs(got[finite].astype(float) - want[finite]) / np.maximum(1, np.abs(want[finite]))
    assert error.max(initial=0) <= (tolerance or TOLERANCES[got.dtype.type])


def assert_outputs(case, got, want):
    """Maxima, indices and counts are exact."""
    assert len(got) == case.output_count
    for index, (found, wanted) in enumerate(zip(got, want[: len(got)], strict=True)):
        if index > 0 or case.op in EXACT_OPS or found.dtype.kind == "i":
            with np.errstate(over="ignore"):
                np.testing.assert_array_equal(found, wanted.astype(found.dtype), strict=True)
        else:
            assert_close(found, wanted)
