"""Ranges of versions, written as pip writes them: ">=0.13,<0.15"."""

from __future__ import annotations

from inferwatch.core.matching.regex import regex

_RELEASE = regex(r"[vb]?(\d{1,9}(?:\.\d{1,9}){0,2})")
_UNNUMBERED = regex(r"[01]$|0\.0\.0|0\.1\.dev")  # what a build says that was made without the history
_BUILD = regex(r"\+[^,]*")


def release_of(version: str | None) -> str | None:
    """The numbers alone, so that "0.14.0rc1.dev5+g1a2b" counts as 0.14.0. None if they tell nothing."""
    found = version and not _UNNUMBERED.match(version) and _RELEASE.match(version)
    return found[1] if found else None


def is_within(release: str, versions: str) -> bool:
    """Raises ValueError for a range that cannot be read."""
    from packaging.specifiers import SpecifierSet  # here: a healthy launch seldom needs it

    return release in SpecifierSet(versions)


def allows(versions: str, installed: str) -> bool:
    """For a package. A build, after a plus, does not count, and a vendor's nightly stands for its release."""
    from packaging.specifiers import SpecifierSet
    from packaging.version import InvalidVersion, Version

    try:
        version = Version(installed)
    except InvalidVersion:
        return True
    public = SpecifierSet(_BUILD.sub("", versions))
    return any(public.contains(one, prereleases=True) for one in (version.public, version.base_version))


def can_be_met(versions: str) -> bool:
    """Whether any release could lie in the range. Only its own bounds, and what lies just above them, need a try."""
    from packaging.specifiers import SpecifierSet
    from packaging.version import Version

    bounds = [Version(one.version.removesuffix(".*")) for one in SpecifierSet(versions) if one.operator != "==="]
    above = (f"{bound.base_version}.0.0.1" for bound in bounds)
    return any(allows(versions, one) for one in ("0", *map(str, bounds), *above))


def simplified(versions: str) -> str:
    """Without the bounds that a tighter one makes needless."""
    from packaging.specifiers import SpecifierSet
    from packaging.version import Version

    bounds = SpecifierSet(versions)
    kept = [one for one in bounds if one.operator not in (">=", "<")]
    for operator, tightest in ((">=", max), ("<", min)):
        if alike := [one for one in bounds if one.operator == operator]:
            kept.append(tightest(alike, key=lambda one: Version(one.version)))
    return ",".join(sorted(map(str, kept)))
