"""One rule to a file. The patterns come first, so that their nodes are still there."""

from ..editor import Editor, Match, Rule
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


def _refuse(_editor: Editor) -> str:
    raise ValueError("ours has not been measured as faster than the runtime's own GPU kernels")


def _only_reporting(rule: Rule) -> Rule:
    return rule._replace(match=lambda node: (own := rule.match(node)) and Match(own.nodes, _refuse))


CUDA_RULES = [rule if rule.suits_cuda else _only_reporting(rule) for rule in RULES]
