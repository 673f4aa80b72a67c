"""What the rules and a server's dialect assume of it."""

import re

import msgspec

from inferwatch.core.dialects import DIALECTS
from inferwatch.core.rules.loading import builtin_rules
from inferwatch.core.rules.settings import settings_of
from tests.core.dialects.test_samples import IN_MESSAGES, patterns_of
from tests.sources.checkout import FLAG_FILES

_FLAG = re.compile(r"(?<![\w-])--[a-z][\w-]*\w(?:\.[a-z]\w+)*")
_VARIABLE = re.compile(r"\b[A-Z][A-Z0-9]+_[A-Z0-9_]+\b")
# Of docker, pip, uv, optimum-cli, mpirun, srun and the like.
OTHER_PROGRAMS = {
    "--gpus", "--ipc", "--shm-size", "--device", "--group-add", "--cap-add", "--torch-backend", "--weight-format", "--sym",
    "--group-size", "--mpi", "--help", "--pid", "--url", "--ulimit", "--summary", "--extra-index-url",
    "--node-ip-address", "--omni",
}  # fmt: skip
LABEL_FIELDS = ("repeated_by", "parts_by", "engine_label", "model_label")


def sentences(server):
    book, dialect = builtin_rules(), DIALECTS[server]
    yield from (text for advice in book.advice if server in advice.servers for text in advice.say)
    for rule in book.rules.values():
        if server in rule.servers or (not rule.servers and book.file_of[rule.id] == f"{server.replace('.', '_')}.toml"):
            yield from rule.advice
    yield from (text for texts in dialect.advice.values() for text in texts)
    yield dialect.more_figures
    yield from (setting.otherwise for setting in settings_of(server).setting)
    yield from settings_of(server).turned_off_by
    for table in (settings_of(server).successors, settings_of(server).translations):
        yield from (change for changes in table.values() for change in changes)


def advised_settings(server):
    """The server's own flags and variables that any advice names."""
    text, prefixes = " ".join(sentences(server)), DIALECTS[server].variable_prefixes
    variables = {name for name in _VARIABLE.findall(text) if name.startswith(prefixes)}
    flags = set(_FLAG.findall(text)) - OTHER_PROGRAMS if server in FLAG_FILES else set()  # else an embedded server's
    return sorted(flags | variables)


def metric_names(server):
    fields = msgspec.structs.asdict(DIALECTS[server].metrics)
    names = (name.split()[0] for field, names in fields.items() if field not in LABEL_FIELDS for name in names)
    return sorted({name for name in names if ":" not in name or name.startswith(server.replace(".", ""))})


def message_patterns(server):
    """Each with its field. Prefixes and the like come from logging libraries, and have their sample lines."""
    found = patterns_of(DIALECTS[server])
    return [
        (field, one) for field, patterns in found.items() if field.startswith(tuple(IN_MESSAGES)) for one in patterns
    ]
