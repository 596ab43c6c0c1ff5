"""One rule to a file. The patterns come first, so that their nodes are still there."""

from . import (
    appending_loop,
    attention,
    deform_conv,
    grid_sample,
    max_roi_pool,
    pyramid,
    roi_align,
    suppression,
)

RULES = [
    pyramid.RULE,
    attention.RULE,
    appending_loop.RULE,
    roi_align.RULE,
    max_roi_pool.RULE,
    suppression.RULE,
    deform_conv.RULE,
    grid_sample.RULE,
]
