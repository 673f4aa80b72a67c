"""The value that a refused one stands for, among those that its flag takes."""

from __future__ import annotations

import re
from collections.abc import Collection
from difflib import get_close_matches

from inferwatch.core.launch.flags import whole_number

_LIKENESS = 0.7
_LEAST_START = 2


def meant_value(value: str, choices: Collection[str]) -> str | None:
    """The same in another spelling, the next larger size, the first that begins or ends so, or a slip of the hand."""
    if least := whole_number(value):
        return next((one for one in choices if (whole_number(one) or 0) > least), None)  # sizes are listed in order
    typed, by_form = folded(value), {folded(one): one for one in choices}
    same = [one for one in by_form if _plain(one) == _plain(typed)]
    longer = [one for one in by_form if one.startswith(typed) and len(typed) >= _LEAST_START]
    # Another number is another generation, and no slip: llama4 does not mean llama3.
    number = "" if _bits(typed) else _digits(typed)
    kindred = [one for one in by_form if not number or number.startswith(_digits(one))]
    longer += [one for one in by_form if one.endswith(f"_{typed}")]
    close = same or longer or get_close_matches(typed, kindred, 1, _LIKENESS)
    if bits := _bits(typed):  # of number types, the width counts more than the name
        close = [one for one in (*close, *by_form) if _bits(one) == bits]
    return by_form[close[0]] if close else None


def folded(value: str) -> str:
    return value.lower().replace("-", "_")


def _plain(value: str) -> str:
    """Such that "fp16", "f16" and "float16" are one."""
    return re.sub(r"^(?:torch\.)?(b?f)(?:p|loat)?(?=\d)", r"\1", value)


def _digits(value: str) -> str:
    return re.sub(r"\D", "", value)


def _bits(value: str) -> str | None:
    found = re.match(r"(?:b?f|i?q|int)(\d+)", _plain(value))
    return found and found[1]
