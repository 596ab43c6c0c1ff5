"""The Linux wheel that `make wheels` wrote, beside the build from source."""

import platform
import statistics
import tempfile
import zipfile
from functools import partial

import onnxruntime

from benchmarks.sessions import ours
from benchmarks.timing import Table, in_turn, milliseconds
from benchmarks.workloads import Workload
from support.cases import ROOT
from support.models import feeds, model_of, session_options


def report(workloads: list[Workload], thread_counts: list[int]) -> None:
    wheels = sorted((ROOT / "dist").glob(f"*manylinux*{platform.machine()}.whl"))
    if not wheels:
        raise SystemExit("there is no wheel in dist/. Run: make wheels")
    table, ratios = Table(workload=28, threads=7, source=6, wheel=6, ratio=11), []
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(wheels[-1]) as wheel:
        library = wheel.extract("ortops/libortops.so", folder)
        for workload in workloads:
            case = workload.make()
            for threads in thread_counts:
                options = session_options(threads)
                options.register_custom_ops_library(library)
                session = onnxruntime.InferenceSession(model_of(case).SerializeToString(), options)
                runs = {
                    "source": ours(case, threads),
                    "wheel": partial(session.run, None, feeds(case)),
                }
                # Only a pool of threads needs time to fall asleep.
                times = in_turn(runs, turn=0.04, pause=0.1 * (threads > 1))
                ratios.append(times["wheel"] / times["source"])
                verdict = f"{ratios[-1]:.2f}{' missed' * (ratios[-1] > 1.1)}"
                table.row(workload.name, threads, *map(milliseconds, times.values()), verdict)
    print(f"\nTimes are medians in ms. The mean ratio is {statistics.geometric_mean(ratios):.2f}.")
