"""The values that a flag of a Python server is limited to. Its source is parsed, and never run."""

from __future__ import annotations

import ast
import re
from contextlib import suppress

from inferwatch.core.preflight.declarations import CONVERTERS, UNREADABLE, Declarations, keywords_of


class _NotListedError(ValueError):
    """The source says more than a list of constants."""


class DeclaredChoices:
    def __init__(self, declarations: Declarations) -> None:
        self._declarations = declarations

    def of(self, name: str) -> list[str]:
        """Empty if it takes any value, or if that cannot be told."""
        with suppress(*UNREADABLE):
            if listed := _choices_keyword(self._declarations.call(name)):
                return self._in_list(listed)
            return [value for field in self._declarations.types(name) for value in self._in_type(field)]
        return []

    def of_type(self, annotation: str) -> list[str]:
        with suppress(*UNREADABLE):
            return self._in_type(ast.parse(annotation, mode="eval").body)
        return []

    def _in_type(self, node: ast.expr) -> list[str]:
        match node:
            case ast.Constant(None):
                return []
            case ast.Name(name):
                return self._in_type(self._definition(name))
            case ast.BinOp(left, ast.BitOr(), right):
                return self._in_type(left) + self._in_type(right)
            case ast.Subscript(ast.Name("Literal"), values):
                return self._in_list(values)
            case ast.Subscript(ast.Name("Optional"), inner):
                return self._in_type(inner)
            case ast.Subscript(ast.Name("A" | "Annotated"), ast.Tuple([inner, *notes])):
                listed = next(filter(None, map(_choices_keyword, notes)), None)
                return self._in_list(listed) if listed else self._in_type(inner)
        raise _NotListedError

    def _in_list(self, node: ast.expr) -> list[str]:
        match node:
            case ast.Constant(value):
                return [] if value is None else [str(value)]
            case ast.Name(name):
                return self._in_list(self._definition(name))
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                return [value for item in items for value in self._in_list(item)]
            case ast.Starred(inner) | ast.Call(ast.Name("list"), [inner]):
                return self._in_list(inner)
            case ast.Call(ast.Name("get_args"), [inner]):
                return self._in_type(inner)
            case ast.Subscript():  # one Literal within another
                return self._in_type(node)
        raise _NotListedError

    def _definition(self, name: str) -> ast.expr:
        found: list[str] = re.findall(
            rf"\n{name}(?:: [^=\n]+)? = (.*(?:\n[ \])}}].*)*)", self._declarations.whole_source()
        )
        if len(found) != 1:
            raise _NotListedError
        return ast.parse(found[0], mode="eval").body


def _choices_keyword(node: ast.expr | None) -> ast.expr | None:
    keywords = keywords_of(node)
    if any(ast.unparse(keywords[name]) not in ("str", "int") for name in CONVERTERS if name in keywords):
        raise _NotListedError  # it may change the value before that is compared
    return keywords.get("choices")
