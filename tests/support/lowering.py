"""Runs what `ortops.lower` writes, in a runtime that has no library of ours."""

import tempfile
from pathlib import Path

import onnx
import onnxruntime

import ortops
from support.models import session_options


def lowered(model):
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, Path(folder, "in.onnx"))
        ortops.lower(Path(folder, "in.onnx"), Path(folder, "out.onnx"))
        return onnx.load(Path(folder, "out.onnx"))


def plain_session(model, threads=1):
    return onnxruntime.InferenceSession(model.SerializeToString(), session_options(threads))
