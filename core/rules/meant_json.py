"""The JSON that a flag's value stands for, after a shell, a template or a web page has had its quotes."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence

import yaml

from inferwatch.core.launch.json_flags import json_or_text
from inferwatch.core.privacy.redaction import Redactor
from inferwatch.core.privacy.secret_names import names_a_secret

MOST_CHARACTERS = 1000
_PLAIN_QUOTES = str.maketrans("\u201c\u201d\u2018\u2019", "\"\"''")
# A string, which stays as it is, or a key that has lost its quotes.
_KEY = re.compile(r"""("(?:[^"\\]|\\.)*"|'[^']*')|(?<=[{,]) *([\w.-]+) *[:=](?!//)""")
_WORD = re.compile(r"[\w./:+@*-]+")
_NUMBER = re.compile(r"[+-]?(?:\d+\.\d*|\.\d+)", re.ASCII)
_IN_DOUBT = re.compile(r"yes|no|on|off|[\d.]+[kmgt]", re.IGNORECASE)  # may be a string, or not


def meant_json(words: Sequence[str]) -> str | None:
    """`words` are what the shell made of it: it parts a text at its spaces, and {a:1,b:2} at its commas."""
    text = (" " if "".join(words).lstrip("'\"").startswith(("{", "[")) else ",").join(words).translate(_PLAIN_QUOTES)
    if not text or len(text) > MOST_CHARACTERS or "$" in text:
        return None
    try:
        text = _as_yaml(text)
        if any(isinstance(token, yaml.AnchorToken) for token in yaml.scan(text)):  # aliases can grow without bound
            return None
        meant = json.dumps(_value(yaml.compose(text, yaml.BaseLoader), text), ensure_ascii=False, allow_nan=False)
    except (yaml.YAMLError, ValueError, OverflowError, RecursionError):
        return None
    can_be_shown = meant.isprintable() and Redactor().without_secrets(meant) == meant
    return meant if can_be_shown and json_or_text(meant) != json_or_text(words[0]) else None


def _as_yaml(text: str) -> str:
    """YAML reads most of what is nearly JSON, given a space after each key."""
    text = text.strip().strip("'\"") if text.lstrip("'\" ").startswith(("{", "[", "\\")) else text
    if '"' not in text.replace('\\"', ""):
        text = text.replace('\\"', '"')
    if text.startswith("{{"):
        text = text.replace("{{", "{").replace("}}", "}")
    text = text if text.startswith(("{", "[")) else f"{{{text}"
    text += "}" * (text.count("{") - text.count("}"))
    return _KEY.sub(lambda found: found[1] or f"{found[2]}: ", text)


def _value(node: yaml.Node | None, text: str) -> object:
    if isinstance(node, yaml.SequenceNode):
        return [_value(one, text) for one in node.value]
    if isinstance(node, yaml.MappingNode):
        table = {str(_value(key, text)): _value(value, text) for key, value in node.value}
        has_braces = node.start_mark is not None and text[node.start_mark.index] == "{"
        if not has_braces or len(table) < len(node.value) or any(map(names_a_secret, table)):
            raise ValueError("it is a word with a colon, has a key twice, or cannot be shown")
        return table
    assert isinstance(node, yaml.ScalarNode)
    return node.value if node.style else _unquoted(node.value)


def _unquoted(word: str) -> object:
    if not _WORD.fullmatch(word) or _IN_DOUBT.fullmatch(word):
        raise ValueError("a value is missing, has run into the next, or has no certain type")
    if _NUMBER.fullmatch(word):
        return float(word)
    return None if word == "None" else json_or_text(word.lower() if word.lower() in ("true", "false") else word)
