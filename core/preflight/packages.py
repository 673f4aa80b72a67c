"""Installed packages that the server, or a library that it imports, does not accept."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import reduce
from operator import and_
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from inferwatch.core.preflight.problem import Problem, Remedy
from inferwatch.core.rules.versions import allows, can_be_met, simplified

MOST_REPORTED = 8


class Demand(NamedTuple):
    owner: str  # "transformers 5.19.0"
    requirement: str
    is_enforced: bool = False  # the owner compares the versions as it starts
    is_imported: bool = False  # by every start, and nothing of that name can be imported
    library: str = ""  # the owner's package, unless the owner is the server


_Asked = list[tuple[Demand, SpecifierSet]]


def package_problems(
    demands: Iterable[Demand], version_of: Callable[[str], str | None], python: str, pip: str
) -> Iterator[Problem]:
    """One for each package. Most conflicts are only possible failures: pip allows what then works, and the reverse."""
    wanted: dict[str, _Asked] = {}
    for demand in demands:
        if requirement := _applicable(demand.requirement, python):
            wanted.setdefault(canonicalize_name(requirement.name), []).append((demand, requirement.specifier))
    problems = (_problem(name, version_of(name), wanted, pip) for name in wanted)
    yield from sorted(filter(None, problems), key=lambda problem: not problem.certain)[:MOST_REPORTED]


def _applicable(text: str, python: str) -> Requirement | None:
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        return None
    environment = {"extra": "", "python_version": python, "python_full_version": f"{python}.99"}
    return requirement if requirement.marker is None or requirement.marker.evaluate(environment) else None


def _problem(name: str, version: str | None, wanted: Mapping[str, _Asked], pip: str) -> Problem | None:
    asked = wanted[name]
    if version is None:  # many a requirement serves only one feature
        demand = next((demand for demand, _ in asked if demand.is_imported), None)
        if demand is None:
            return None
        rule, is_sure, title = "package-missing", True, f"{demand.owner} imports {name}, which is not installed"
    else:
        refusals = [(demand, specifier) for demand, specifier in asked if not allows(str(specifier), version)]
        if not refusals:
            return None
        demand, specifier = max(refusals, key=lambda refusal: refusal[0].is_enforced)
        rule, is_sure = "package-version", demand.is_enforced
        title = f"{demand.owner} {'refuses to start without' if is_sure else 'asks for'} {name}{specifier}"
        title += f", and {version[:40]} is installed"
    remedy = Remedy(f"Install it: {pip} install {shlex.join(_to_install(name, version, wanted))}")
    return Problem(rule=rule, certain=is_sure, title=title, remedies=(remedy,))


def _to_install(name: str, version: str | None, wanted: Mapping[str, _Asked]) -> list[str]:
    """Where a library and the server cannot agree, the library changes."""
    agreed, libraries = _of_the_server(wanted[name]), []
    for demand, specifier in wanted[name]:
        if not demand.library:
            continue
        if can_be_met(str(agreed & specifier)):
            agreed &= specifier
        elif demand.library not in libraries:
            libraries.append(demand.library)
    kept = f"=={version}" if version and libraries and allows(str(agreed), version) else simplified(str(agreed))
    return [*(f"{one}{_of_the_server(wanted.get(one, []))}" for one in libraries), f"{name}{kept}"]


def _of_the_server(asked: _Asked) -> SpecifierSet:
    return reduce(and_, (specifier for demand, specifier in asked if not demand.library), SpecifierSet())
