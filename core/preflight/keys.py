"""Keys in a flag's JSON that the installed server refuses. Its source is parsed, and never run."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any

from inferwatch.core.dialects.dialect import Dialect
from inferwatch.core.launch.flags import spelled
from inferwatch.core.launch.json_flags import as_word
from inferwatch.core.preflight.problem import Problem, Remedy
from inferwatch.core.rules.changes import as_keys
from inferwatch.core.rules.meant_keys import is_class_of, key_successors
from inferwatch.core.rules.successors import is_whole

MOST_REPORTED = 20
_FORBIDS = re.compile(r"""extra=['"]forbid""")
_VALIDATOR = re.compile(r"@field_validator\((.*)")
_TAKES_OTHERS = re.compile(r"""extra=['"](?:allow|ignore)|alias=|model_validator\(mode=['"](?:before|wrap)""")


class DeclaredKeys:
    def __init__(self, source: str) -> None:
        """`source` defines the classes that flags are read into, and their decorators."""
        self._definitions: dict[str, ast.ClassDef | ast.FunctionDef] = {}
        with suppress(SyntaxError, ValueError, RecursionError):  # newer syntax than ours
            found = (one for one in ast.parse(source).body if isinstance(one, ast.ClassDef | ast.FunctionDef))
            self._definitions = {one.name: one for one in found}

    def of(self, flag: str) -> list[str]:
        """With those within them, as "a.b". Empty if it takes other keys too, or if that cannot be told."""
        return self._of_class(self._class_of(flag), ())

    def type_of(self, flag: str, key: str) -> str | None:
        """None unless Pydantic compares the value with it as it was given."""
        node = self._definitions.get(self._class_of(flag))
        if not isinstance(node, ast.ClassDef) or not self._refuses_others(node):
            return None
        classes = (
            node,
            *(self._definitions[name] for base in node.bases if (name := ast.unparse(base)) in self._definitions),
        )
        validators = (found for one in classes for found in _VALIDATOR.findall(ast.unparse(one)))
        return None if any(repr(key) in one or "'*'" in one for one in validators) else self._fields(node).get(key)

    def _class_of(self, flag: str) -> str:
        return next((name for name in self._definitions if is_class_of(name, flag)), "")

    def _of_class(self, name: str, around: tuple[str, ...]) -> list[str]:
        node = self._definitions.get(name)
        if not isinstance(node, ast.ClassDef) or name in around or not self._refuses_others(node):
            return []
        keys = []
        for key, kind in self._fields(node).items():
            keys += [key, *(f"{key}.{inner}" for inner in self._of_class(kind, (*around, name)))]
        return keys

    def _refuses_others(self, node: ast.ClassDef) -> bool:
        decorators = [self._definitions.get(ast.unparse(one), one) for one in node.decorator_list]
        return any(_FORBIDS.search(ast.unparse(one)) for one in decorators)

    def _fields(self, node: ast.ClassDef) -> dict[str, str]:
        """Each with its type. None, unless all are known."""
        bases = [self._definitions.get(ast.unparse(base)) for base in node.bases]
        inherited = [
            self._fields(base) if isinstance(base, ast.ClassDef) and base is not node else {} for base in bases
        ]
        if not all(inherited) or _TAKES_OTHERS.search(ast.unparse(node)):
            return {}
        annotated = (one for one in node.body if isinstance(one, ast.AnnAssign))
        own = (one for one in annotated if "ClassVar" not in ast.unparse(one.annotation))
        fields = {key: kind for base in inherited for key, kind in base.items()}
        return fields | {ast.unparse(one.target): ast.unparse(one.annotation) for one in own}


def _unknown(table: Mapping[str, Any], known: Collection[str], within: str = "") -> Iterator[tuple[str, object]]:
    for name, value in table.items():
        if (key := within + name) not in known:
            yield key, value
        elif isinstance(value, dict) and any(one.startswith(f"{key}.") for one in known):
            yield from _unknown(value, known, f"{key}.")


def unknown_keys(
    name: str, table: Mapping[str, Any], known: Collection[str], server: str, dialect: Dialect
) -> Iterator[Problem]:
    """`table` is the JSON of the flag `name`, and `server` names the installed release."""
    flag = spelled(name)
    for key, value in list(_unknown(table, known))[:MOST_REPORTED] if known else ():
        changes = key_successors(flag, key, as_word(value), known, dialect)
        say = f"Write {as_keys(changes)} in place of {key[:80]}." if changes else f"Take {key[:80]} out of it."
        remedy = Remedy(say, {one.name: one.value for one in changes}, (f"{flag}.{key}",))
        title = f"{server} has no key {key[:80]} in {flag}"
        yield Problem(
            rule="unknown-flag", certain=True, title=title, remedies=(remedy if is_whole(changes) else Remedy(say),)
        )
