"""Times whole detectors: as they are exported, after `ortops accelerate`, and with our pooler."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch

import ortops
from benchmarks.timing import Table, median_seconds, milliseconds
from support.detectors import detector, export, with_our_poolers
from support.models import session_options


def report(thread_counts: list[int]) -> None:
    table = Table(model=34, threads=7, detections=10, as_exported=11, accelerated=14, our_pooler=14)
    image = torch.rand(3, 480, 640, generator=torch.Generator().manual_seed(0))
    feeds = {"image": image.numpy()}
    for name in ("fasterrcnn_mobilenet_v3_large_fpn", "maskrcnn_resnet50_fpn"):
        with tempfile.TemporaryDirectory() as folder:
            paths = [Path(folder, f"{kind}.onnx") for kind in ("plain", "accelerated", "fused")]
            model = detector(name, image, proposals=1000)
            export(model, image, paths[0])
            ortops.accelerate(paths[0], paths[1])
            export(with_our_poolers(model), image, paths[2])
            for threads in thread_counts:
                runs = [
                    partial(
                        ortops.InferenceSession(path, session_options(threads)).run, None, feeds
                    )
                    for path in paths
                ]
                want = runs[0]()
                for run in runs[1:]:
                    for got, wanted in zip(run(), want, strict=True):
                        np.testing.assert_allclose(got, wanted, rtol=1e-3, atol=1e-3)
                plain, *others = (median_seconds(run, budget=4) for run in runs)
                cells = (f"{milliseconds(own)} ({plain / own:.2f}x)" for own in others)
                table.row(name, threads, len(want[0]), milliseconds(plain), *cells)
    print("\nTimes are medians in ms, for a 480 x 640 image and 1000 proposals.")
