"""What is known of each server's flags and variables, in NAME.toml. A file is read when advice first needs it."""

from __future__ import annotations

import os
from functools import cache

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from inferwatch.core.derived import cached_between_runs


class Setting(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    name: str  # "--flag", "VARIABLE", or "--flag value" for one of its values
    versions: str = ""  # the releases in which it works, where those are not all that have its name
    shown_by: tuple[str, ...] = ()  # without a version, only one of these flags or facts shows such a release
    otherwise: str = ""  # the same change in the other releases
    logged_as: str = ""  # the fact that shows its value
    default: str = ""
    useless_with: tuple[str, ...] = ()  # conditions, as in "flag.enforce_eager" or "platform=cpu"
    unless: tuple[str, ...] = ()  # conditions under which it has an effect all the same
    needed_by: tuple[str, ...] = ()  # flags, as "name" or "name=PATTERN", that must go when it goes
    sizes: tuple[int, ...] = ()  # the only numbers that it takes, from the least

    def size_for(self, least: int) -> int | None:
        return next((size for size in self.sizes if size >= least), None)


class ServerSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    title: str = "the server"  # its name in a sentence
    tracker: str = "the server's issue tracker"  # where its bugs are reported
    unusual: tuple[str, ...] = ()  # flags that switch a less tried part on, which makes them suspects
    setting: tuple[Setting, ...] = ()
    # Patterns for what messages call a part: by the flag that turns it on, and by the switch that turns it off.
    turned_on_by: dict[str, str] = {}
    turned_off_by: dict[str, str] = {}
    roles: dict[str, str] = {}  # flags that other servers have under another name, by what they set
    # For a removed "--flag", "--flag value" or "--flag --other", the changes that keep its effect. VALUE is its value,
    # {name} another flag's, and … one that the user has to write.
    successors: dict[str, tuple[str, ...]] = {}
    translations: dict[str, tuple[str, ...]] = {}  # the same, for another server's flag that `roles` cannot rename


class KnownFlags(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """NAME.flags.toml, which `python -m tests.sources --write` writes."""

    current: str = ""  # names, separated by white space
    removed: str = ""
    keys: dict[str, str] = {}  # by flag, those that its JSON takes in the newest release
    releases: dict[str, str] = {}  # of each advised flag and variable that some releases lack


def _read(name: str) -> dict[str, object]:
    import tomli  # not needed while the results are cached

    try:
        with open(os.path.join(os.path.dirname(__file__), name), "rb") as file:
            return tomli.load(file)
    except FileNotFoundError:
        return {}


@cache
@cached_between_runs(ServerSettings)
def settings_of(server: str | None) -> ServerSettings:
    return msgspec.convert(_read(f"{server}.toml"), ServerSettings)


@cache
@cached_between_runs(KnownFlags)
def flags_of(server: str | None) -> KnownFlags:
    return msgspec.convert(_read(f"{server}.flags.toml"), KnownFlags)


def setting_named(server: str | None, name: str) -> Setting | None:
    """What is known of it. Its releases are those whose source has it, unless NAME.toml gives others."""
    setting = next((one for one in settings_of(server).setting if one.name == name), None)
    if versions := (setting and setting.versions) or flags_of(server).releases.get(name):
        return replace(setting or Setting(name=name), versions=versions)
    return setting
