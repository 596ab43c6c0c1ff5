"""Runs a model and its accelerated copy, to tell whether that helps."""

import json
import statistics
import time
import zipfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnx import TensorProto, helper
from tqdm import tqdm

from ortops._session import InferenceSession
from ortops._tools.acceleration import Device
from ortops._tools.files import scratch_folder

type Feeds = dict[str, NDArray[Any]]

_ROUNDS = 5
_USUAL_IMAGE = 3, 480, 640
# Their time is that of the nodes inside them.
_CONTROL_FLOW = "If", "Loop", "Scan"


@dataclass
class Comparison:
    differences: dict[str, float | None]  # The largest in each output, or None if shapes differ.
    seconds: tuple[float, float]  # Before and after.
    shares: list[tuple[str, float]]  # Of the time afterwards, by operator, from the largest.


def read_feeds(path: Path) -> Feeds:
    try:
        with path.open("rb") as file:
            return dict(np.lib.npyio.NpzFile(file))
    except OSError as error:
        raise type(error)(f"cannot read {path}: {error.strerror}") from None
    except (zipfile.BadZipFile, ValueError) as error:
        raise ValueError(f"{path} is not an .npz file of plain arrays: {error}") from None


def _made_up(port: Any) -> NDArray[Any]:
    """A size that is not fixed is that of a usual image, or else 1."""
    if not port.type.startswith("tensor("):
        raise ValueError(f"the input {port.name} is a {port.type}, which cannot be made up")
    rank = len(port.shape)
    usual = (1,) * (rank - 3) + _USUAL_IMAGE if rank >= 3 else (1,) * rank
    shape = [
        own if isinstance(own, int) else size for own, size in zip(port.shape, usual, strict=True)
    ]
    code = TensorProto.DataType.Value(port.type.removeprefix("tensor(")[:-1].upper())
    dtype = helper.tensor_dtype_to_np_dtype(code)
    noise = np.random.default_rng(0).random(shape)
    return np.asarray(
        noise if dtype.kind == "f" else 255 * noise if dtype == np.uint8 else np.ones(shape), dtype
    )


def _difference(before: Any, after: Any) -> float | None:
    if isinstance(before, list):  # A sequence.
        parts = list(map(_difference, before, after))
        return (
            None
            if len(before) != len(after) or None in parts
            else max(filter(None, parts), default=0)
        )
    if np.shape(before) != np.shape(after):
        return None
    differs = np.asarray((before != after) & ((before == before) | (after == after)))
    if not differs.any():
        return 0
    gaps = np.abs(np.asarray(before, float)[differs] - np.asarray(after, float)[differs])
    return float(np.nan_to_num(gaps, nan=np.inf, posinf=np.inf).max())


def _session(path: Path, device: Device, profile: Path | None = None) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    # The threads of one session would otherwise spin while the other is timed.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if profile:
        options.enable_profiling, options.profile_file_prefix = True, str(profile)
    provider = "CUDAExecutionProvider" if device == "cuda" else "CPUExecutionProvider"
    if provider not in onnxruntime.get_available_providers():
        raise ValueError("comparing on CUDA needs onnxruntime-gpu")
    return InferenceSession(path, options, [provider])


def operator_shares(path: Path, device: Device, feeds: Feeds) -> list[tuple[str, float]]:
    with scratch_folder() as folder:
        session = _session(path, device, folder / "profile")
        for _ in range(2):
            session.run(None, feeds)
        events = json.loads(Path(session.end_profiling()).read_bytes())
    # The first run also sets things up.
    start = max(event["ts"] for event in events if event["name"] == "model_run")
    times = Counter[str]()
    for event in events:
        if event["cat"] == "Node" and event["ts"] >= start:
            times[event["args"]["op_name"]] += event["dur"]
    shown = [item for item in times.most_common() if item[0] not in _CONTROL_FLOW]
    total = sum(own for _, own in shown) or 1
    return [(name, own / total) for name, own in shown]


def _compare(paths: tuple[Path, Path], given: Feeds | None, device: Device) -> Comparison:
    sessions = [_session(path, device) for path in paths]
    ports = sessions[0].get_inputs()
    if given is not None and (missing := [port.name for port in ports if port.name not in given]):
        raise ValueError(f"the inputs lack {', '.join(missing)}")
    feeds = {port.name: _made_up(port) if given is None else given[port.name] for port in ports}
    times: tuple[list[float], list[float]] = [], []
    with tqdm(total=_ROUNDS + 2, desc="Comparing", leave=False, disable=None) as progress:
        before, after = (session.run(None, feeds) for session in sessions)
        progress.update()
        for _ in range(_ROUNDS):
            # They take turns, so that they meet the same noise.
            for session, own in zip(sessions, times, strict=True):
                start = time.perf_counter()
                session.run(None, feeds)
                own.append(time.perf_counter() - start)
            progress.update()
        shares = operator_shares(paths[1], device, feeds)
        progress.update()
    names = [port.name for port in sessions[0].get_outputs()]
    differences = dict(zip(names, map(_difference, before, after), strict=True))
    return Comparison(
        differences, (statistics.median(times[0]), statistics.median(times[1])), shares
    )


def compare(before: Path, after: Path, feeds: Feeds | None, device: Device) -> Comparison:
    """With no feeds, it makes some up. Raises ValueError if a model cannot be run."""
    try:
        return _compare((before, after), feeds, device)
    except Exception as error:  # The runtime's own errors have no other base.
        hint = "" if feeds is not None else " Give real inputs, as in --compare INPUTS.npz."
        raise ValueError(f"cannot compare the models: {error}.{hint}") from None
