"""Derived tags and conditions. Text is parsed into a tree of numpy calls; it is never run as Python."""

import ast
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np

from softsense.arrays import Floats
from softsense.errors import InputError, choose_from
from softsense.tag_names import mode_tag

MAX_CHARACTERS = 1_000
MAX_NESTING = 100

_Node = Callable[[Mapping[str, Floats]], Any]
_OPERATORS: dict[type[ast.AST], np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.And: np.logical_and,
    ast.Or: np.logical_or,
    ast.Not: np.logical_not,
}
_FUNCTIONS: dict[str, np.ufunc] = {
    "abs": np.abs,
    "sqrt": np.sqrt,
    "log": np.log,
    "exp": np.exp,
    "min": np.minimum,
    "max": np.maximum,
}


class Expression:
    """Arithmetic on tags, such as `slurry / "flue gas flow"`. A tag whose name is not a plain word goes in quotes.

    But quotes after `==` or `!=` hold the word of an operating mode, so `Grade == 'HD'` reads the tag `Grade=HD`.
    """

    def __init__(self, text: str) -> None:
        self.text = text.strip()
        self.tags: list[str] = []
        if len(text) > MAX_CHARACTERS:
            raise InputError(f"an expression has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}")
        try:
            tree = ast.parse(self.text, mode="eval")
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise self._error('cannot be read; quote a tag that is not one word, as in "inlet SO2" / load') from None
        self._root = self._compile(tree.body, 0)
        if not self.tags:
            raise self._error("names no tag")

    def __reduce__(self) -> tuple[type["Expression"], tuple[str]]:
        return Expression, (self.text,)

    def __call__(self, columns: Mapping[str, Floats]) -> Floats:
        """Evaluate row by row. NaN where a tag is missing or the arithmetic has no finite answer."""
        with np.errstate(all="ignore"):
            result = self._root(columns)
        known = reduce(np.logical_and, (np.isfinite(columns[tag]) for tag in self.tags), np.isfinite(result))
        return np.where(known, result, np.nan)

    def _compile(self, node: ast.expr, depth: int) -> _Node:
        """Turn a node of Python's syntax tree into a function of the tags' columns."""
        if depth > MAX_NESTING:
            raise self._error(f"is nested more than {MAX_NESTING} deep")
        match node:
            case ast.Name():  # as written: the parser swaps look-alikes, such as micro for mu
                return self._tag(self._source(node))
            case ast.Constant(value=str(tag)):
                return self._tag(tag)
            case ast.Constant(value=int(number) | float(number)) if abs(number) < 1e308:
                return lambda _: np.float64(number)
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                return self._call(_OPERATORS[type(operator)], [left, right], depth)
            case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
                return self._call(_OPERATORS[type(sign)], [operand], depth)
            case ast.BoolOp(joiner, [first, *others]):
                rest = others[0] if len(others) == 1 else ast.BoolOp(joiner, others)
                return self._call(_OPERATORS[type(joiner)], [first, rest], depth)
            case ast.Compare(
                ast.Name() | ast.Constant(value=str()) as left,
                [ast.Eq() | ast.NotEq() as relation],
                [ast.Constant(value=str(word))],
            ):
                column = str(left.value) if isinstance(left, ast.Constant) else self._source(left)
                is_in_mode: list[ast.expr] = [ast.Constant(mode_tag(column, word)), ast.Constant(1)]
                return self._call(_OPERATORS[type(relation)], is_in_mode, depth)
            case ast.Compare(left, [relation], [right]) if type(relation) in _OPERATORS:
                return self._call(_OPERATORS[type(relation)], [left, right], depth)
            case ast.Compare(left, [lower, upper], [middle, right]) if {type(lower), type(upper)} <= _OPERATORS.keys():
                halves: list[ast.expr] = [ast.Compare(left, [lower], [middle]), ast.Compare(middle, [upper], [right])]
                return self._call(np.logical_and, halves, depth)
            case ast.Call(ast.Name(name), arguments, []):
                if name not in _FUNCTIONS:
                    raise self._error(f"calls {name}; {choose_from(_FUNCTIONS)}")
                if len(arguments) != _FUNCTIONS[name].nin:
                    raise self._error(f"gives {name} {len(arguments)} arguments; it takes {_FUNCTIONS[name].nin}")
                return self._call(_FUNCTIONS[name], arguments, depth)
        raise self._error(
            f"holds {self._source(node)!r}; use tags, numbers, + - * / **, comparisons, and, or, not, "
            f"{', '.join(_FUNCTIONS)}"
        )

    def _call(self, function: np.ufunc, arguments: list[ast.expr], depth: int) -> _Node:
        operands = [self._compile(argument, depth + 1) for argument in arguments]
        return lambda columns: function(*(operand(columns) for operand in operands)) + 0.0  # truth is 1 or 0

    def _tag(self, tag: str) -> _Node:
        if tag not in self.tags:
            self.tags.append(tag)
        return lambda columns: columns[tag]

    def _source(self, node: ast.expr) -> str:
        return ast.get_source_segment(self.text, node) or ""

    def _error(self, cause: str) -> InputError:
        return InputError(f"the expression {self.text!r} {cause}")


def condition_tags(condition: str | None) -> list[str]:
    """Give the tags that a condition names. Raise `InputError` if it cannot be read."""
    return Expression(condition).tags if condition else []
