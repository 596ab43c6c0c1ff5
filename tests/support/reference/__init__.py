"""The operators in NumPy, written from docs/operators.md: slow, and plain to check.

Geometry is computed in the compute type, in the documented order; values, in float64.
Each function returns the outputs, and a function from dY to the gradients by input index.
"""

import numpy as np

from support.reference import core, siblings, suppression, zero_border

REFERENCES = core.REFERENCES | siblings.REFERENCES | suppression.REFERENCES
REFERENCES |= zero_border.REFERENCES


def evaluate(case):
    with np.errstate(all="ignore"):
        return REFERENCES[case.op](*case.inputs, **case.attributes)
