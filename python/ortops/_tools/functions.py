"""Inlines a model's own functions."""

from collections.abc import Callable

from onnx import FunctionProto, ModelProto, NodeProto, inliner

from ortops._tools.graphs import import_domain, sites


def inlined(model: ModelProto, holds: Callable[[NodeProto], bool] = lambda _: True) -> ModelProto:
    """Inlines the functions that hold such a node, at any depth. It may change `model`."""
    all_sites = sites(model, infers=False) if model.functions else []
    chosen: set[tuple[str, str]] = set()
    for _depth in model.functions:
        chosen |= {
            (site.owner.domain, site.owner.name)
            for site in all_sites
            if isinstance(site.owner, FunctionProto)
            and (holds(site.node) or (site.node.domain, site.node.op_type) in chosen)
        }
    if not chosen:
        return model
    # The inliner drops an attribute that a caller leaves to the function's default.
    defaults = {(item.domain, item.name): item.attribute_proto for item in model.functions}
    for node in (
        site.node for site in all_sites if (site.node.domain, site.node.op_type) in chosen
    ):
        given = {attribute.name for attribute in node.attribute}
        node.attribute.extend(
            item for item in defaults[node.domain, node.op_type] if item.name not in given
        )
    result = inliner.inline_selected_functions(model, sorted(chosen))
    for function in model.functions:
        for entry in function.opset_import:
            import_domain(result, entry.domain, entry.version)
    return result
