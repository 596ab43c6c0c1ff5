import os
import subprocess
import sys
import textwrap

from ortops._schema import describe
from support.cases import ROOT


def run(*command, cwd=ROOT, **environment):
    """Returns what a command prints, and fails with that if it does."""
    result = subprocess.run(
        command,
        cwd=cwd,
        env=os.environ | environment,
        text=True,
        errors="replace",
        input="",
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    assert result.returncode == 0, result.stdout[-8000:]
    return result.stdout


def python(code, **environment):
    command = [sys.executable, "-I", "-c", textwrap.dedent(code)]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    return result.stdout + result.stderr


def run_pytest(*arguments, python=(sys.executable,), **environment):
    # With the default capture, a sanitizer's report would be lost.
    options = "-q", "-x", "--capture=sys", "-p", "no:cacheprovider"
    return run(*python, "-m", "pytest", *options, *arguments, **environment)


def available_caps():
    """The values of ORTOPS_MAX_ISA that differ on this processor, starting with the default."""
    caps, widest = ["avx512", "avx2", "baseline"], describe().instruction_set
    return caps[caps.index(widest) :] if widest in caps else caps[-1:]
