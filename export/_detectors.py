"""Four steps of torchvision's detectors, rewritten so that they ask for no size's value.

The default exporter knows the image's sides and the number of boxes only as symbols.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.models.detection import roi_heads, transform

_RESIZE = transform._resize_image_and_masks


def _resize_image_and_masks(
    image: Tensor, least: int, most: int, target: Any = None, fixed_size: Any = None
) -> Any:
    """From PyTorch 2.16, `min` of two scales keeps only the one that the example image needed."""
    if fixed_size is None:
        height, width = image.shape[-2:]
        scale = torch.sym_min(
            least / torch.sym_min(height, width), most / torch.sym_max(height, width)
        )
        fixed_size = torch.sym_int(width * scale), torch.sym_int(height * scale)
    return _RESIZE(image, least, most, target, fixed_size)


def batch_images(_transform: object, images: list[Tensor], size_divisible: int = 32) -> Tensor:
    def padded(axis: int) -> Any:
        side: Any = images[0].shape[axis]
        for image in images[1:]:
            side = torch.sym_max(side, image.shape[axis])
        return (side + size_divisible - 1) // size_divisible * size_divisible

    height, width = padded(-2), padded(-1)
    return torch.stack(
        [functional.pad(x, (0, width - x.shape[-1], 0, height - x.shape[-2])) for x in images]
    )


def decode(coder: Any, rel_codes: Tensor, boxes: list[Tensor]) -> Tensor:
    decoded: Tensor = coder.decode_single(rel_codes.flatten(1), torch.cat(boxes))
    return decoded.reshape(decoded.shape[0], decoded.shape[1] // 4, 4)


def _stretching(first: Tensor, last: Tensor, pixels: int, size: int) -> Tensor:
    """[K, pixels, size]: the bilinear weights that stretch a mask's side from `first` to `last`."""
    steps = torch.arange(pixels, device=first.device) - first[:, None]
    length = (last - first + 1)[:, None]
    sources = ((steps + 0.5) * (size / length.clamp(min=1)) - 0.5).clamp(0, size - 1)
    weights = (1 - (sources[..., None] - torch.arange(size, device=first.device)).abs()).relu()
    return weights * ((steps >= 0) & (steps < length))[..., None]


def paste_masks_in_image(
    masks: Tensor, boxes: Tensor, img_shape: tuple[int, int], padding: int = 1
) -> Tensor:
    padded, scale = roi_heads.expand_masks(masks, padding)
    left, top, right, bottom = roi_heads.expand_boxes(boxes, scale).long().unbind(1)
    rows = _stretching(top, bottom, img_shape[0], padded.shape[-2]).to(masks.dtype)
    columns = _stretching(left, right, img_shape[1], padded.shape[-1]).to(masks.dtype)
    return torch.bmm(torch.bmm(rows, padded[:, 0]), columns.transpose(1, 2))[:, None]
