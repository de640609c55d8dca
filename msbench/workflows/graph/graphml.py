"""The tables of a graph as GraphML. NetworkX's writer takes about as long as a fit."""

import re
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

_TYPES = {"i": "long", "f": "double"}
_ESCAPES = {ord(character): f"&#{ord(character)};" for character in '&<>"\t\n\r'}
_FORBIDDEN = re.compile("[\x00-\x1f\ufffe\uffff]")


def write_graphml(nodes: pd.DataFrame, edges: pd.DataFrame, path: Path) -> None:
    """Write nodes by their `asset` and edges by their `source` and `target`, with other columns."""
    tables = {
        "node": nodes.rename(columns={"asset": "id"}).set_index(["id"]),
        "edge": edges.set_index(["source", "target"]),
    }
    lines = [
        '<?xml version="1.0" encoding="utf-8"?>',
        '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">',
        *(
            f'<key id="{name}" for="{kind}" attr.name="{name}" '
            f'attr.type="{_TYPES.get(column.dtype.kind, "string")}"/>'
            for kind, table in tables.items()
            for name, column in table.items()
        ),
        '<graph edgedefault="undirected">',
        *(line for kind, table in tables.items() for line in _elements(kind, table)),
        "</graph>",
        "</graphml>\n",
    ]
    path.write_text("\n".join(lines), encoding="utf-8")


def _elements(kind: str, table: pd.DataFrame) -> Iterator[str]:
    ends = (
        [f' {name}="{_text(value)}"' for value in table.index.get_level_values(name).tolist()]
        for name in table.index.names
    )
    data = (
        [
            "" if pd.isna(value) else f'<data key="{name}">{_text(value)}</data>'
            for value in column.tolist()
        ]
        for name, column in table.items()
    )
    for named, values in zip(zip(*ends, strict=True), zip(*data, strict=True), strict=True):
        yield f"<{kind}{''.join(named)}>{''.join(values)}</{kind}>"


def _text(value: object) -> str:
    """Escape text, and replace the control characters that XML forbids."""
    if not isinstance(value, str):
        return str(value)
    return _FORBIDDEN.sub("\ufffd", value.translate(_ESCAPES))
