"""How a Python server declares its flags. Its source is parsed, and never run."""

from __future__ import annotations

import ast
from collections.abc import Callable
from contextlib import suppress
from functools import cache

from inferwatch.core.launch.flags import spelled

CONVERTERS = ("action", "type", "type_parser")  # the keywords that say how a value is read
UNREADABLE = (SyntaxError, ValueError, RecursionError)  # newer syntax than ours, or a name that defines itself


class Declarations:
    def __init__(self, source: str, definitions: Callable[[], str]) -> None:
        """`source` adds the flags. `definitions` gives the rest of the lists, types and classes that it names."""
        self.source = source
        self.whole_source = cache(lambda: f"{source}\n{definitions()}")
        self._calls: dict[str, ast.Call] = {}
        self._fields: dict[str, list[ast.expr]] = {}
        with suppress(*UNREADABLE):
            for node in ast.walk(ast.parse(source)):
                self._note(node)

    def _note(self, node: ast.AST) -> None:
        if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "add_argument":
            self._calls |= {str(flag.value): node for flag in node.args if isinstance(flag, ast.Constant)}
        elif isinstance(node, ast.ClassDef):
            for field in node.body:
                if isinstance(field, ast.AnnAssign) and isinstance(field.target, ast.Name):
                    self._fields.setdefault(field.target.id, []).append(field.annotation)

    def call(self, name: str) -> ast.Call | None:
        """The `add_argument` of a flag, by its snake_case name."""
        return self._calls.get(spelled(name))

    def types(self, name: str) -> list[ast.expr]:
        """Those of the fields that the flag is made from. Empty if its call says all."""
        call = self.call(name)
        is_generated = call is None or any(keyword.arg is None for keyword in call.keywords)
        return self._fields.get(name, []) if is_generated else []


def keywords_of(node: ast.expr | None) -> dict[str | None, ast.expr]:
    return {keyword.arg: keyword.value for keyword in node.keywords} if isinstance(node, ast.Call) else {}
