"""The JSON that a flag's value stands for, after a shell, a template or a web page has had its quotes."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence

import yaml

from inferwatch.core.launch.json_flags import json_or_text
from inferwatch.core.privacy.secret_names import names_a_secret

MOST_CHARACTERS = 1000
_PLAIN_QUOTES = str.maketrans("\u201c\u201d\u2018\u2019", "\"\"''")
_PYTHON = {"True": "true", "False": "false", "None": "null"}
# A string, which stays as it is, or a key that has lost its quotes.
_KEY = re.compile(r"""("(?:[^"\\]|\\.)*"|'[^']*')|(?<=[{,]) *([\w.-]+) *[:=]""")


def meant_json(words: Sequence[str]) -> str | None:
    """`words` are what the shell made of it: it parts a text at its spaces, and {a:1,b:2} at its commas."""
    text = (" " if "".join(words).lstrip("'\"").startswith(("{", "[")) else ",").join(words).translate(_PLAIN_QUOTES)
    if not text or len(text) > MOST_CHARACTERS or "$" in text:
        return None
    try:
        node = yaml.compose(_as_yaml(text), yaml.BaseLoader)
        meant = json.dumps(_value(node), ensure_ascii=False, allow_nan=False)
    except (yaml.YAMLError, ValueError, RecursionError):
        return None
    return meant if json_or_text(meant) != json_or_text(words[0]) else None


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


def _value(node: yaml.Node | None) -> object:
    if isinstance(node, yaml.SequenceNode):
        return [_value(one) for one in node.value]
    if isinstance(node, yaml.MappingNode):
        table = {str(_value(key)): _value(value) for key, value in node.value}
        holds_a_secret = any(names_a_secret(key) and isinstance(value, str) for key, value in table.items())
        if holds_a_secret or len(table) < len(node.value):
            raise ValueError("it cannot be shown, or has a key twice")
        return table
    assert isinstance(node, yaml.ScalarNode)
    if node.style:
        return node.value
    if not re.fullmatch(r"[\w./:+@*-]+", node.value):
        raise ValueError("a value is missing, or two have run together")
    return json_or_text(_PYTHON.get(node.value) or node.value)
