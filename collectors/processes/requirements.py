"""The versions that a server's packages should have, from what the installed ones declare."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

from inferwatch.core.dialects import of_all
from inferwatch.core.rules.versions import allows, can_be_met, simplified

_REQUIREMENT = re.compile(r"\nRequires-Dist: ([\w.-]+)(?:\[[^]\n]*\])? *\(?([<>=!~][^;)\n]*)\)?(;.*)?")
_SERVERS = of_all(lambda dialect: dialect.code.packages)

Declared = list[tuple[str, str, str]]  # a package, its versions, and the condition


def normalised(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def declared_in(metadata: str) -> Declared:
    found = _REQUIREMENT.findall(f"\n{metadata}")
    return [(normalised(name), versions, condition) for name, versions, condition in found]


def requirements_of(declared: Mapping[str, Declared], installed: Mapping[str, str]) -> dict[str, str]:
    """The server's own, narrowed by each that another package has and does not get. `declared` is by owner."""
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    own = [one for owner, listed in declared.items() if owner.startswith(_SERVERS) for one in listed]
    requirements: dict[str, str] = {}
    for name, versions, _ in sorted(own, key=lambda one: bool(one[2])):  # one with a condition counts last
        with suppress(InvalidSpecifier):
            requirements.setdefault(name, str(SpecifierSet(versions)))
    for name, versions in _unmet(declared, installed):
        if can_be_met(both := str(SpecifierSet(f"{requirements.get(name, '')},{versions}"))):
            requirements[name] = simplified(both)
    return requirements


def _unmet(declared: Mapping[str, Declared], installed: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    others = (one for owner, listed in declared.items() if not owner.startswith(_SERVERS) for one in listed)
    for name, versions, condition in others:
        with suppress(ValueError):
            if not condition and name in installed and not allows(versions, installed[name]):
                yield name, versions
