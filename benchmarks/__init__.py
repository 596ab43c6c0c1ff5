"""Times ortops beside its peers. `python -m benchmarks --help` lists the suites."""

import sys
from pathlib import Path

# The benchmarks build their cases and models with the tests' helpers.
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
