"""What `accelerate` and `lower` do to a model before its rules run."""

from collections.abc import Callable

from onnx import FunctionProto, ModelProto, NodeProto

from ortops._schema import describe
from ortops._tools.functions import inlined
from ortops._tools.graphs import Changes, import_domain, schema_without_domain, sites

_IN_FUNCTION = "its function imports other opsets than the model, and cannot be inlined"


def prepared(
    model: ModelProto, has_rule: Callable[[NodeProto], bool], report: Changes
) -> ModelProto:
    """Brings such nodes out of functions, and gives ours their domain. It may change `model`."""

    def is_wanted(node: NodeProto) -> bool:
        return has_rule(node) or bool(schema_without_domain(node))

    # ONNX Runtime cannot infer the type of a custom node inside a function.
    model = inlined(model, is_wanted)
    for site in sites(model, infers=False):
        if isinstance(site.owner, FunctionProto):
            report.left += [site.finding(_IN_FUNCTION)] * is_wanted(site.node)
        elif schema := schema_without_domain(site.node):
            report.changed.append(site.finding(f"now {schema.domains[0]}::{schema.name}"))
            site.node.domain, site.node.op_type = schema.domains[0], schema.name
            import_domain(model, site.node.domain, describe().opset)
    return model
