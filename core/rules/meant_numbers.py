"""The number that a flag's value stands for, where it is written as no server reads it."""

from __future__ import annotations

import re
from decimal import Decimal

_SHARE = re.compile(r"memory-u|mem-f|fraction")
_FLAGS_UNIT = re.compile(r"(?<=-)(?:(?P<unit>[kmg])i?b|bytes)$")
_WRITTEN = re.compile(
    r"(?P<number>\d{1,15}(?:\.\d{1,15})?(?:e\+?\d\d?)?) ?(?:(?P<percent>%)|(?P<unit>[kmgt])i?(?P<bytes>b)?)?",
    re.ASCII | re.IGNORECASE,
)
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:[, ]\d{3})+", re.ASCII)
_POINT_IN_DOUBT = re.compile(r"\d{1,3}\.\d{3}")  # some part thousands so
_COUNT = re.compile(r"-(?:len|length|tokens|size|seqs|requests|ctx)$")  # elsewhere, "5m" may be minutes
_LEAST_PERCENTAGE = 10  # less is as likely a slip of the point
_LARGEST = 1 << 50


def meant_number(flag: str, text: str, is_whole: bool) -> str | None:
    """Of "90%", "0,9", "4,096", "32k", "16.0", "10GiB" or "8000:8000". Units count by 1,024, as they are meant."""
    written = text.strip("\"', ")
    if flag.endswith("port"):  # as `docker run -p` has it
        written = re.sub(r"^\d{1,5}:", "", written)
    if is_whole and _POINT_IN_DOUBT.fullmatch(written):
        return None
    if _THOUSANDS.fullmatch(written):
        written = re.sub("[, ]", "", written)
    if not (found := _WRITTEN.fullmatch(written if is_whole else written.replace(",", "."))):
        return None
    number, own_unit = Decimal(found["number"]), _FLAGS_UNIT.search(flag)
    if _SHARE.search(flag):
        number /= 100 if found["percent"] or number >= _LEAST_PERCENTAGE else 1
        if found["unit"] or not 0 < number <= 1:
            return None
    elif found["percent"] or (found["unit"] and not own_unit and not _is_a_count(flag, found)):
        return None
    elif found["unit"]:
        number *= Decimal(1024) ** (_power(found["unit"]) - _power(own_unit["unit"] if own_unit else None))
    if number > _LARGEST or (is_whole and number % 1 and not (own_unit and number > 1024)):
        return None
    return str(int(number)) if is_whole else f"{number.normalize():f}"


def _is_a_count(flag: str, written: re.Match[str]) -> bool:
    return _COUNT.search(flag) is not None and not written["bytes"] and written["unit"] in "kKmM"


def _power(unit: str | None) -> int:
    return "kmgt".index(unit.lower()) + 1 if unit else 0
