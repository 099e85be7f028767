"""Which requirements hold on the gateway.

pip judges a marker such as `python_version < "3.12"` by the machine that it runs on, even with `--platform`. A kit
made on Windows or a newer Python would then lack libraries, and show it only in the cabinet.
"""

import ast
import operator
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

# A requirement of PEP 508: name[extras]versions;marker. Only the name must be there.
_REQUIREMENT = re.compile(r"\s*([\w.-]+)\s*(?:\[(.*?)\])?([^;]*)(?:;(.*))?")
_VERSION_PARTS = 3  # major, minor and micro
_COMPARISONS: dict[type, Callable[[Any, Any], bool]] = {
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
    versions: str  # such as ">=2.1,<3", or empty


def normalise_name(name: str) -> str:
    """Spell the name of a package or an extra in the standard way of PEP 503."""
    return re.sub(r"[-_.]+", "-", name.strip()).lower()


def applicable_requirements(
    lines: Iterable[str], markers: Mapping[str, str], extras: Iterable[str] = ()
) -> Iterator[Requirement]:
    """Yield the requirements that hold on a machine with these `markers`, when these `extras` are asked for.

    Lines that are no requirement, such as comments, are skipped.
    """
    environments = [{**markers, "extra": extra} for extra in ("", *extras)]
    for line in lines:
        match = _REQUIREMENT.match(line)
        if not match:
            continue
        name, its_extras, versions, marker = match.groups("")
        if marker:
            condition = ast.parse(marker.strip(), mode="eval").body  # a marker is also a Python expression
            if not any(_holds(condition, environment) for environment in environments):
                continue
        extra_names = tuple(normalise_name(extra) for extra in its_extras.split(",") if extra)
        yield Requirement(normalise_name(name), extra_names, versions.strip(" ()"))


def _holds(node: ast.expr, environment: Mapping[str, str]) -> bool:
    """Evaluate a marker, which is made of comparisons joined by `and` and `or`."""
    if isinstance(node, ast.BoolOp):
        combine = all if isinstance(node.op, ast.And) else any
        return combine(_holds(part, environment) for part in node.values)
    assert isinstance(node, ast.Compare)
    sides = (node.left, *node.comparators)
    left, right = (_value_of(side, environment) for side in sides)
    comparison = type(node.ops[0])
    if comparison is ast.In:
        return left in right
    if comparison is ast.NotIn:
        return left not in right
    compare = _COMPARISONS[comparison]
    if any(isinstance(side, ast.Name) and side.id.endswith("_version") for side in sides):
        # With a wildcard, as in "3.11.*", only the parts before it are compared.
        parts = min(left.count("."), right.count(".")) if "*" in left + right else _VERSION_PARTS
        return compare(_version_numbers(left)[:parts], _version_numbers(right)[:parts])
    return compare(normalise_name(left), normalise_name(right))


def _value_of(side: ast.expr, environment: Mapping[str, str]) -> str:
    return environment.get(side.id, "") if isinstance(side, ast.Name) else str(ast.literal_eval(side))


def _version_numbers(version: str) -> list[int]:
    """List a version's numbers, with zeros after them so that "3.12" equals "3.12.0"."""
    return [int(digits) for digits in re.findall(r"\d+", version)] + [0] * _VERSION_PARTS
