"""Which requirements hold on the gateway.

pip judges a marker such as `python_version < "3.12"` by the machine that it runs on, even with `--platform`. A kit
made on Windows or a newer Python would then lack libraries, and show it only in the cabinet.
"""

import ast
import operator
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

LINE = re.compile(r"\s*([\w.-]+)\s*(?:\[(.*?)\])?([^;]*)(?:;(.*))?")
ORDERS: dict[type, Callable[[Any, Any], bool]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


class Requirement(NamedTuple):
    name: str
    extras: tuple[str, ...]
    versions: str


def normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name.strip()).lower()


def holding(lines: Iterable[str], markers: Mapping[str, str], extras: Iterable[str] = ()) -> Iterator[Requirement]:
    worlds = [{**markers, "extra": extra} for extra in ("", *extras)]
    for found in filter(None, map(LINE.match, lines)):
        name, own, versions, marker = found.groups("")
        if not marker or any(_holds(ast.parse(marker.strip(), mode="eval").body, world) for world in worlds):
            yield Requirement(normal(name), tuple(map(normal, filter(None, own.split(",")))), versions.strip(" ()"))


def _holds(node: ast.expr, world: Mapping[str, str]) -> bool:
    if isinstance(node, ast.BoolOp):
        return (all if isinstance(node.op, ast.And) else any)(_holds(part, world) for part in node.values)
    assert isinstance(node, ast.Compare)
    sides, kind = (node.left, *node.comparators), type(node.ops[0])
    left, right = (world.get(side.id, "") if isinstance(side, ast.Name) else ast.literal_eval(side) for side in sides)
    if kind in (ast.In, ast.NotIn):
        return (left in right) == (kind is ast.In)
    if any(isinstance(side, ast.Name) and side.id.endswith("_version") for side in sides):
        length = min(left.count("."), right.count(".")) if "*" in left + right else 3
        return ORDERS[kind](_numbers(left)[:length], _numbers(right)[:length])
    return ORDERS[kind](normal(left), normal(right))


def _numbers(version: str) -> list[int]:
    return [*map(int, re.findall(r"\d+", version)), 0, 0, 0]
