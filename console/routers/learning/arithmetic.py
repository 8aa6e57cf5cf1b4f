"""Checks the sums that a reply writes out. A small model's wrong answer often shows in one of them."""

import ast
import operator
import re
from collections.abc import Callable, Iterator

_SIDE_CHARS = 80
_SIGNS = str.maketrans({"\u00d7": "*", "\u00f7": "/", "\u2212": "-", "$": None})
_SPELT_SIGNS = re.compile(r"(?<=[\d)]) ?(?:x|\\times|\\cdot) (?=[\d(])")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3})")
_EXPRESSION = re.compile(r"[-+*/0-9.() ]*")
_OPERATORS: dict[type[ast.operator], Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}


def sums_hold(text: str) -> Iterator[bool]:
    """For each equation with only numbers on both sides: whether it is true, up to rounding."""
    plain = _SPELT_SIGNS.sub("*", _THOUSANDS.sub("", text.translate(_SIGNS)))
    for equals in re.finditer("=", plain):
        before = _expression(plain[max(equals.start() - _SIDE_CHARS, 0) : equals.start()][::-1])[::-1]
        following = plain[equals.end() : equals.end() + _SIDE_CHARS]
        after = _expression(following)
        left = before.lstrip(". ")
        # Words or a variable broke into one that starts with a sign, as in `2y - 3 = 7`.
        if not re.match(r"[\d(].*[-+*/]", left) or following[len(after) :].startswith(("%", "^")):
            continue
        try:
            found, stated = _value(left), _value(re.split(r"\.(?!\d)|(?<=\d) +\(", after)[0])
        except (SyntaxError, ValueError, ArithmeticError):
            continue
        yield abs(found - stated) <= max(0.0101, abs(stated) * 1e-4)


def _expression(text: str) -> str:
    return match[0] if (match := _EXPRESSION.match(text)) else ""


def _value(expression: str) -> float:
    if re.search(r"[\d.)] *\(", expression):
        raise ValueError("a bracket that may be a product, or a remark")
    return _evaluate(ast.parse(expression.strip(), mode="eval").body)


def _evaluate(node: ast.expr) -> float:
    """The text is only parsed, never run."""
    match node:
        case ast.Constant(value=int() | float() as number):
            return float(number)
        case ast.UnaryOp(op=ast.USub()):
            return -_evaluate(node.operand)
        case ast.BinOp() if type(node.op) in _OPERATORS:
            return _OPERATORS[type(node.op)](_evaluate(node.left), _evaluate(node.right))
    raise ValueError("not arithmetic")
