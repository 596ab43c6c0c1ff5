"""Reads and writes ONNX files."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from onnx import ModelProto

from ortops import _signals
from ortops._tools import external_data

PathLike = str | os.PathLike[str]


def load_structure(path: Path) -> ModelProto:
    """Leaves external data on the disk."""
    if path.is_char_device() or path.is_block_device():
        raise ValueError(f"cannot read {path}: it is a device")
    try:
        content = path.read_bytes()
        model = onnx.load_model_from_string(content)
    except OSError as error:
        raise type(error)(f"cannot read {path}: {error.strerror}") from None
    except DecodeError:
        model = ModelProto()
    if model.HasField("graph") and model.opset_import:
        return model
    if content[4:8] == b"ORTM":
        raise ValueError(
            f"{path} is in ONNX Runtime's own format, which cannot be inspected or rewritten; "
            "use the ONNX file that it was made from"
        )
    raise ValueError(f"{path} is not an ONNX model, or is truncated")


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """It is removed even if a signal ends the process."""
    folder = Path(parent or tempfile.gettempdir(), f".ortops-{uuid.uuid4().hex}")
    with _signals.cleaning_up_first():
        try:
            # On Windows, a file that is made in a private folder stays private when it moves out.
            folder.mkdir(0o777 if parent else 0o700)
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def _put_in_place(moves: dict[Path, Path]) -> None:
    """`moves` has the finished file for each path, with the model's last."""
    *others, (model, finished) = moves.items()
    aside = finished.with_name(f"old-{finished.name}")
    # Windows replaces no file that is open. The old model moves first: if it is open, its data is
    # not yet touched; and if its data is open, it moves back.
    if others and model.exists():
        model.replace(aside)
    try:
        for path, own in moves.items():
            own.replace(path)
    except OSError:
        if aside.exists():
            aside.replace(model)
        raise


def _check_replaceable(path: Path, inputs: list[Path]) -> None:
    if path.is_dir():
        raise IsADirectoryError(f"cannot write {path}: it is a directory")
    if path.exists() and not path.is_file():
        raise ValueError(f"cannot write {path}: it is a pipe, a socket or a device, and not a file")
    if path.exists() and any(own.exists() and path.samefile(own) for own in inputs):
        raise ValueError(f"writing {path} would overwrite the input; choose another output name")
    if path.resolve().is_symlink():
        raise ValueError(f"cannot write {path}: its links form a loop")
    if not path.resolve().parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {path.resolve().parent}")


class Destination:
    """Where a copy of the model in `source` goes. A bad place is refused before any work is done.

    If the model has external data, the copy gets its own, named after its file and beside it.
    """

    def __init__(self, target: Path, source: Path, model: ModelProto) -> None:
        inputs = [source, *(source.parent / name for name in external_data.locations(model))]
        self.target, self.file = target, target.resolve()
        self.location = f"{self.file.name}.data" if len(inputs) > 1 else None
        _check_replaceable(target, inputs)
        if any(path.name.lower().endswith(".ort") for path in (target, self.file)):
            raise ValueError(
                f"cannot write {target}: ONNX Runtime takes a name that ends in .ort for its own "
                "format; end it in .onnx"
            )
        if self.location is None:
            return
        _check_replaceable(self.file.with_name(self.location), inputs)
        self.data = external_data.data_file(self.file, self.location)
        # The runtime looks for the data beside the path that it is given, which may be a link.
        self.link = target.with_name(self.location)
        _check_replaceable(self.link, inputs)
        is_foreign = self.location != f"{target.name}.data" and self.link.resolve() != self.data
        if is_foreign and os.path.lexists(self.link):
            raise FileExistsError(f"cannot write {target}: its data needs the name {self.link}")

    def save(self, model: ModelProto, source: Path) -> None:
        """Writes the model whole or not at all. Its external data is read from beside `source`."""
        try:
            with ExitStack() as folders:

                def staged(path: Path) -> Path:
                    return folders.enter_context(scratch_folder(path.parent)) / path.name

                moves = {}
                if self.location is not None:
                    moves[self.data] = staged(self.data)
                    with moves[self.data].open("wb") as file:
                        external_data.write(model, source, file, self.location)
                    if self.link.resolve() != self.data:
                        moves[self.link] = staged(self.link)
                        way = os.path.relpath(self.data, self.link.parent.resolve())
                        moves[self.link].symlink_to(way)
                moves[self.file] = staged(self.file)
                onnx.save_model(model, moves[self.file], format="protobuf")
                with _signals.uninterrupted():
                    _put_in_place(moves)
        except OSError as error:
            raise type(error)(f"cannot write {self.target}: {error.strerror}") from None
