"""Rewrites the reference pages' tables from the schemas, and redraws their pictures."""

import re
import sys
from pathlib import Path

from ortops._schema import Port, Schema, describe

DOCS = Path(__file__).parent
PAGES = [DOCS / f"{name}.md" for name in ("operators", "openmmlab", "suppression", "zero_border")]
GENERATED = re.compile(r"<!-- schema (\w+) -->\n.*?<!-- end -->", re.S)


def port_row(kind: str, port: Port) -> str:
    notes = ["optional"] * port.optional + ["one or more"] * port.variadic
    notes.append(" or ".join(dtype.name.lower() for dtype in port.dtypes))
    shape = f"`[{','.join(port.dimensions).replace('*', 'i')}]`" if port.dimensions else ""
    return f"| {kind} `{port.name}` | {', '.join(filter(None, [shape, *notes]))} | {port.doc} |"


def listed(words: list[str], conjunction: str) -> str:
    return f" {conjunction} ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def tables(schema: Schema) -> str:
    domains = listed([f"`{domain}`" for domain in schema.domains], "and")
    noun = "domains" if len(schema.domains) > 1 else "domain"
    types = listed([dtype.name.lower() for dtype in schema.feature_types], "or")
    lines = [
        f"{schema.doc} It is in the {noun} {domains}, and takes {types}.",
        "",
        "| | Takes | Meaning |",
        "|---|---|---|",
    ]
    lines += [port_row("Input", port) for port in schema.inputs]
    lines += [port_row("Output", port) for port in schema.outputs]
    for item in schema.attributes:
        default = "optional" if item.default is None else f"default {item.default}"
        presence = "" if item.required else f"; {default}"
        names = " or ".join(f"`{name}`" for name in item.spellings)
        lines.append(f"| {names} | {item.expectation}{presence} | {item.doc} |")
    return "\n".join(lines)


def regenerated(page: Path) -> str:
    def section(match: re.Match[str]) -> str:
        return f"<!-- schema {match[1]} -->\n{tables(describe().schemas[match[1]])}\n<!-- end -->"

    return GENERATED.sub(section, page.read_text())


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(regenerated(page))
    # The pictures take their sample positions from the tests' references.
    sys.path.insert(0, str(DOCS.parent / "tests"))
    from pictures import draw_all

    draw_all(DOCS / "images")
