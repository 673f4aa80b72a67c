"""Values that the installed server's parser cannot read: a word for a number, broken JSON, a value after a switch."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from inferwatch.core.launch.flags import spelled
from inferwatch.core.launch.json_flags import json_or_text
from inferwatch.core.preflight.declarations import CONVERTERS, Declarations, keywords_of
from inferwatch.core.preflight.problem import Problem, Remedy
from inferwatch.core.privacy.secret_names import names_a_secret
from inferwatch.core.rules.value_forms import EXPECTED, Correction, Form, corrections, unapplied


class Declared(NamedTuple):
    form: Form
    takes_units: bool = False  # as in 32k
    has_opposite: bool = False


_BY_CONVERTER = {
    "int": Declared("whole"),
    "human_readable_int": Declared("whole", takes_units=True),
    "float": Declared("number"),
    "str": Declared("text"),
    "list[str]": Declared("text"),
    "json.loads": Declared("json"),
    "'store_true'": Declared("switch"),
    "argparse.BooleanOptionalAction": Declared("switch", has_opposite=True),
}
_OPTIONAL = re.compile(r"(?:optional_type|Optional|InitVar|SkipValidation)[\[(](.*)[\])]|(.*) \| None")
_OVERRIDE = re.compile(r"""\[["'](\w+)["']\]\[["'](?:type|action|nargs)["']\] = (.*)""")
# Where vLLM picks the converter for a field of the type int, it names those that take units.
_PICKS_FOR_INT = re.compile(
    r"contains_type\(type_hints, int\):(.{0,2000}?)contains_type\(type_hints, float\)", re.DOTALL
)
_UNIT_IN_JSON = re.compile(r"\b\d+(?:\.\d+)?[kmgt]\b", re.IGNORECASE)
_READ_AS_NONE = ("", "None")


class DeclaredForms:
    def __init__(self, declarations: Declarations) -> None:
        self._declarations = declarations
        self._overrides = dict(_OVERRIDE.findall(declarations.source))
        self._with_units = "".join(_PICKS_FOR_INT.findall(declarations.source))
        self._negates = 'kwargs[name]["action"] = argparse.BooleanOptionalAction' in declarations.source

    def of(self, name: str) -> Declared | None:
        """None if that cannot be told."""
        if name in self._overrides:
            return _BY_CONVERTER.get(_required(self._overrides[name]))
        keywords = keywords_of(self._declarations.call(name))
        if _is_custom(keywords):
            return _converted(keywords)
        forms = {self._of_type(name, one) for one in self._declarations.types(name)}
        if forms and self._with_units:  # vLLM makes the flag from a field of that name in one of its configs
            kinds = re.findall(rf"\n    {re.escape(name)}: ([\w\[\], .|]+?) = ", self._declarations.whole_source())
            forms |= {self._of_kind(name, kind) for kind in kinds}
        return forms.pop() if len(forms) == 1 else None

    def _of_type(self, name: str, node: ast.expr) -> Declared | None:
        match node:
            case ast.Subscript(ast.Name("A" | "Annotated"), ast.Tuple([inner, *notes])):
                keywords = {key: value for note in notes for key, value in keywords_of(note).items()}
                return _converted(keywords) if _is_custom(keywords) else self._of_type(name, inner)
        return self._of_kind(name, ast.unparse(node))

    def _of_kind(self, name: str, annotation: str) -> Declared | None:
        kind = _required(annotation)
        if kind == "bool":
            return Declared("switch", has_opposite=self._negates)
        if kind == "int" and f'"{name}"' in self._with_units:
            return Declared("whole", takes_units=True)
        if re.fullmatch(r"[A-Z]\w*Config|dict\[[^|]*\]|dict\[.*\]\]", kind) and self._with_units:
            return Declared("json")
        return _BY_CONVERTER.get(kind)

    def takes_older_json(self, text: str) -> bool:
        """Some releases read image=4 and a level's number where later ones want JSON."""
        return not text.startswith("{") and (text.isdigit() or "nullable_kvs" in self._declarations.source)


def _required(kind: str) -> str:
    found = _OPTIONAL.fullmatch(kind)
    return _required(found[found.lastindex or 0]) if found else kind


def _is_custom(keywords: dict[str | None, ast.expr]) -> bool:
    return any(key in keywords for key in ("nargs", *CONVERTERS))


def _converted(keywords: dict[str | None, ast.expr]) -> Declared | None:
    converter = next((keywords[key] for key in CONVERTERS if key in keywords), None)
    return _BY_CONVERTER.get(_required(ast.unparse(converter))) if converter and "nargs" not in keywords else None


def is_of_form(text: str, declared: Declared, amounts: str) -> bool:
    """`amounts` is the pattern of what the server takes besides a plain number, where a flag takes units."""
    if declared.form == "text" or text in _READ_AS_NONE:
        return True
    if declared.takes_units and re.fullmatch(amounts, text.strip()):
        return True
    if declared.form == "json":
        return json_or_text(plain := _UNIT_IN_JSON.sub("1", text)) is not plain
    try:
        (int if declared.form == "whole" else float)(text)
    except ValueError:
        return False
    return True


def form_problems(
    name: str, words: Sequence[str], declared: Declared, amounts: str, is_sure: bool, is_once: bool
) -> Iterator[Problem]:
    """`words` follow the flag. Only the first is its value, but a shell may have parted it from the others."""
    flag = spelled(name)
    if declared.form == "switch":
        if not words or not re.fullmatch(r"(?i)true|false|[01]|yes|no|on|off", words[0]):
            return
        title, words = f"{flag} is a switch, and takes no {words[0]} after it", words[:1]
    elif words and (names_a_secret(flag) or is_of_form(words[0], declared, amounts)):
        return
    else:
        title = wrong_value(flag, " ".join(words), EXPECTED[declared.form])
    said = corrections(flag, words, declared.form, declared.has_opposite)
    remedies = remedies_of(said if is_once else unapplied(said))
    yield Problem(rule="bad-value", certain=is_sure, title=title, remedies=remedies)


def wrong_value(flag: str, text: str, expected: str) -> str:
    if not text:
        return f"{flag} has no value"
    is_plain = re.fullmatch(r"[^:=@]*|[\d:]*", text)  # a key's value or an address may hold a secret
    return f"{flag} should be {expected}, " + (f"not {text[:60]!r}" if is_plain else "and is not")


def remedies_of(said: Iterable[Correction]) -> tuple[Remedy, ...]:
    return tuple(
        Remedy(
            say,
            {change.name: change.value for change in changes if change.kind == "set"},
            tuple(change.name for change in changes if change.kind == "unset"),
        )
        for say, changes in said
    )
