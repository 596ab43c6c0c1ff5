"""Times whole stock models: as they are exported, after `ortops accelerate`, and in OpenVINO."""

import os
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import openvino
import torch
import torchvision

import ortops
from benchmarks.timing import Run, Table, in_turn, milliseconds
from ortops._tools.comparison import operator_shares
from ortops._tools.lowering import NoStandardForm
from support import detectors, stock_models
from support.models import openmmlab_detector, session_options

IMAGE = torch.rand(3, 480, 640, generator=torch.Generator().manual_seed(0))

KINDS = "stock", "fast", "pooler", "lowered"

Feeds = dict[str, np.ndarray]


class Model(NamedTuple):
    name: str
    # Writes the stock file, and perhaps one with our pooler beside it.
    write: Callable[[Path], Feeds]
    goal: float = 1


def two_stages(name: str, path: Path) -> Feeds:
    model = detectors.detector(name, IMAGE, proposals=1000)
    detectors.export(model, IMAGE, path)
    detectors.export(detectors.with_our_poolers(model), IMAGE, path.with_stem("pooler"))
    return {"image": IMAGE.numpy()}


def ssdlite(path: Path) -> Feeds:
    torch.manual_seed(0)
    model = torchvision.models.detection.ssdlite320_mobilenet_v3_large(weights_backbone=None)
    detectors.fit_batch_norms(model, torch.rand(2, 3, 320, 320))
    detectors.export(model.eval(), IMAGE, path)
    return {"image": IMAGE.numpy()}


def batched(build: Callable[..., torch.nn.Module], dynamo: bool, path: Path) -> Feeds:
    stock_models.export(build(IMAGE[None]), IMAGE[None], path, dynamo)
    return {"image": IMAGE[None].numpy()}


def transformer(name: str, dynamo: bool) -> Callable[[Path], Feeds]:
    return partial(batched, partial(stock_models.transformer, name, small=False), dynamo)


def openmmlab(name: str, path: Path) -> Feeds:
    source, arrays = openmmlab_detector(name)
    path.write_bytes(source.read_bytes())
    ports = ortops.InferenceSession(path, session_options()).get_inputs()
    return {port.name: arrays[port.name] for port in ports}


MODELS = [
    Model("Faster R-CNN, MobileNet", partial(two_stages, "fasterrcnn_mobilenet_v3_large_fpn"), 2),
    Model("Mask R-CNN, ResNet-50", partial(two_stages, "maskrcnn_resnet50_fpn")),
    Model("Deformable DETR, ResNet-50", transformer("DeformableDetr", True), 1.5),
    Model("ResNet-50 with DCNv2", partial(batched, stock_models.resnet_with_dcn, True), 1.1),
    Model("SSDlite", ssdlite, 2),
    Model("RT-DETR", transformer("RTDetr", False)),
    Model("D-FINE", transformer("DFine", False)),
]
if "ORTOPS_MODELS" in os.environ:
    MODELS += [Model(name, partial(openmmlab, name)) for name in ("oriented_rcnn", "cornernet")]


def in_openvino(path: Path, feeds: Feeds, threads: int) -> Run | None:
    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    try:
        run = partial(openvino.Core().compile_model(path, "CPU", settings), feeds)
        run()
    except RuntimeError:
        return None
    return run


def check_results(got: list[np.ndarray], want: list[np.ndarray]) -> None:
    """Detections whose scores are nearly equal can come in either order."""
    for found, wanted in zip(got, want, strict=True):
        np.testing.assert_allclose(np.sort(found, 0), np.sort(wanted, 0), rtol=1e-3, atol=1e-3)


def report(thread_counts: list[int], only: str) -> None:
    widths = {"model": 26, "threads": 7, "stock": 5, "accelerated": 11, "ratio": 5, "goal": 10}
    table, notes = Table(**widths, our_pooler=10, lowered=7, OpenVINO=8), []
    for model in (model for model in MODELS if only in model.name):
        with tempfile.TemporaryDirectory() as folder:
            paths = {kind: Path(folder, f"{kind}.onnx") for kind in KINDS}
            feeds = model.write(paths["stock"])
            start = time.perf_counter()
            outcome = ortops.accelerate(paths["stock"], paths["fast"])
            seconds = time.perf_counter() - start
            with suppress(NoStandardForm):
                ortops.lower(paths["fast"], paths["lowered"])
            for threads in thread_counts:
                runs: dict[str, Run] = {
                    kind: partial(
                        ortops.InferenceSession(path, session_options(threads)).run, None, feeds
                    )
                    for kind, path in paths.items()
                    if path.exists()
                }
                for kind in runs.keys() & {"fast", "lowered"}:
                    check_results(runs[kind](), runs["stock"]())
                if run := in_openvino(paths["stock"], feeds, threads):
                    runs["OpenVINO"] = run
                times = in_turn(runs)
                ratio = times["stock"] / times["fast"]
                cells = {kind: milliseconds(own) for kind, own in times.items()}
                table.row(
                    *(model.name, threads, cells["stock"], cells["fast"], f"{ratio:.2f}"),
                    f"{model.goal}{' missed' if ratio < model.goal else ''}",
                    *(
                        cells.get("pooler", ""),
                        cells.get("lowered", ""),
                        cells.get("OpenVINO", "fails"),
                    ),
                )
            shares = operator_shares(paths["fast"], "cpu", feeds)
            largest = ", ".join(f"{name} {share:.0%}" for name, share in shares[:7])
            counts = f"{len(outcome.changed)} changed and {len(outcome.left)} left"
            notes.append(f"{model.name}: {counts} in {seconds:.1f} s; then {largest}.")
    print("\nTimes are medians in ms.", *notes, sep="\n")
