"""One line: who said it, when, how gravely, and what is left when all prefixes are gone.

Prefixes stack in any order (kubectl around Docker around Ray around a logger), so they are taken off one at a time.
Every pattern here is anchored and bounded.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from inferwatch.core.text import inert

Level = Literal["", "debug", "info", "warning", "error"]
MAX_RANK = 4095
MAX_PREFIXES = 12

_LEVELS: dict[str, Level] = {"T": "debug", "D": "debug", "V": "debug", "I": "info", "N": "info", "W": "warning"}
_LEVEL = r"(?:TRACE|DEBUG|INFO|WARN(?:ING)?|ERROR|CRITICAL|FATAL)"
_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?"
_ISO = rf"\d{{4}}[-/]\d\d[-/]\d\d[T ]{_CLOCK}(?:Z| ?[+-]\d\d:?\d\d)?"
_VLLM_STAMP = rf" {{1,4}}\d\d-\d\d {_CLOCK}"  # after it, a date before the level is a wrapper's
_PLACE = r"[\w./<>-]{1,120}:\d{1,6}"
_OPENS_A_LINE = (
    rf"{_LEVEL} {{1,4}}\d\d-\d\d |INFO: {{3}}|\(\w[\w :.=-]{{0,60}} pid=|\[?\d{{4}}[-/]\d\d[-/]"
    r"|\[rank\d|time=\d|[IWEF]\d{4} |Traceback \(| {2}|[\w.]{1,100}Error: "
)
# What is left of a colour code when a paste or syslog has dropped or spelled out its escape character.
_SPELLED_COLOUR = re.compile(r"(?:#033|\^\[|\\x1b|\\u001[bB]|\\033|[␛←\ufffd])?\[\d{1,2}(?:;\d{1,3}){0,4}m")
_PARTS = re.compile(r"(?<![A-Za-z])(DP|PP|TP|rank=|VllmWorker-|EngineCore_)(\d{1,9})")
_RANK_FIELD = re.compile(r"(?:^| )rank=(\d{1,4})$")
_TRACING_TARGET = re.compile(r"text_generation_\w{1,40}(?:::\w{1,40}){0,6}: (?:\S{1,200}\.rs:\d{1,6}: )?")
_LOGFMT_MESSAGE = re.compile(r'"((?:[^"\\]|\\.){0,8000})"')


@dataclass(slots=True)
class ParsedLine:
    message: str = ""  # its indentation kept
    level: Level = ""
    stamp: str = ""
    logger: str = ""  # where in the server it was logged; empty for what went straight to the stream
    prefixes_every_line: bool = False  # this logger would have marked the lines of a traceback too
    label: str = ""  # the container, pod or task, where one log holds several
    process: str = ""  # "Worker_TP1", "EngineCore", …
    pid: int | None = None
    host: str = ""
    rank: int | None = None  # global, where the line says so
    dp: int | None = None
    pp: int | None = None
    tp: int | None = None
    device: int | None = None
    about_rank: int | None = None  # a launcher's line about one of its workers


def level_of(word: str) -> Level:
    initial = word[:1].upper()
    return "error" if initial in ("E", "C", "F") else _LEVELS.get(initial, "")


def _bounded(number: str) -> int | None:
    return int(number) if int(number) <= MAX_RANK else None


def _take_parts(line: ParsedLine, text: str) -> None:
    for name, digits in _PARTS.findall(text):
        if name in ("DP", "EngineCore_"):
            line.dp = _bounded(digits)
        elif name == "PP":
            line.pp = _bounded(digits)
        elif name == "TP":
            line.tp = _bounded(digits)
        else:
            line.rank = _bounded(digits)


def _take_process(line: ParsedLine, name: str, pid: str, host: str | None) -> None:
    # A forked worker carries its parent's prefix too: the last one speaks, and inherits the data-parallel rank.
    line.process, line.pid, line.host = name, int(pid), host or ""
    line.rank = line.pp = line.tp = None
    _take_parts(line, name)


def _take_stamp(line: ParsedLine, stamp: str, parts: str | None = None) -> None:
    line.stamp = line.stamp or stamp  # the outermost is on every line
    if parts:
        _take_parts(line, parts)


def _take_record(line: ParsedLine, level: str, stamp: str, logger: str) -> None:
    line.level, line.logger = line.level or level_of(level), line.logger or logger
    _take_stamp(line, stamp)


def _take_vllm_record(line: ParsedLine, level: str, stamp: str, logger: str) -> None:
    _take_record(line, level, stamp, logger)
    line.prefixes_every_line = True


def _take_dated_record(line: ParsedLine, stamp: str, level: str) -> None:
    _take_record(line, level, stamp, level)


def _take_sglang_record(line: ParsedLine, stamp: str, parts: str) -> None:
    _take_stamp(line, stamp, parts)
    line.logger = line.logger or "dated"


def _take_level(line: ParsedLine, level: str) -> None:
    _take_record(line, level, "", level)


def _take_label(line: ParsedLine, label: str) -> None:
    line.label = line.label or label


def _take_rank(line: ParsedLine, rank: str) -> None:
    line.rank = _bounded(rank)


def _take_library_pid(line: ParsedLine, pid: str, device: str | None) -> None:
    line.pid, line.device, line.logger = line.pid or int(pid), _bounded(device) if device else None, "library"


def _drop(line: ParsedLine) -> None:
    """Nothing in this prefix matters."""


_PREFIXES: tuple[tuple[str, Callable[..., None]], ...] = (
    (r" {0,8}\((\w[\w :.=-]{0,60}?) pid=(\d{1,9})(?:, ip=([\w.:-]{1,60}))?\) ?", _take_process),
    (r"\((?:pid=\d{1,9}|raylet)(?:, ip=[\w.:-]{1,60})?\) ?", _drop),
    (rf"({_LEVEL}) {{1,4}}(\d\d-\d\d {_CLOCK}) \[?({_PLACE})\] ?", _take_vllm_record),
    (r" {0,4}\[[Rr]ank ?(\d{1,9})\]: ?", _take_rank),
    (
        rf"\[({_ISO})\](?: ?\[[\w ]{{1,40}}\]){{0,2}} ?\[(trace|debug|info|warning|error|critical)\]"
        rf"(?: ?\[{_PLACE}\])? ?",
        _take_dated_record,
    ),
    (rf"\[({_ISO})((?: [A-Z_]{{2,12}}\d{{1,9}}){{0,8}})\] ?", _take_sglang_record),
    (rf"\[(\d\d-\d\d {_CLOCK})()\] ", _take_sglang_record),  # its diffusion server leaves out the year
    (rf"({_ISO}) (?:stdout|stderr) [FP](?: |$)", _take_stamp),
    (
        rf"({_ISO}|[A-Za-z][a-zäéû]{{2,3}}\.? {{1,2}}\d\d? {_CLOCK}) \S{{1,64}} "
        rf"(?:[\w.@/()-]{{1,64}}\[\d{{1,9}}\]|kernel):(?: |$)",
        _take_stamp,
    ),
    (rf"({_ISO}) \| ({_LEVEL}) {{0,8}}\| (?:\S{{1,160}} [-|] )?", _take_dated_record),
    (rf"({_ISO}) (?:- [\w.]{{1,60}} )?- ({_LEVEL}) - ", _take_dated_record),
    (rf"({_ISO})\s{{1,2}}({_LEVEL})(?!{_VLLM_STAMP})(?:\s{{1,4}}|$)(?:{_PLACE} -- )?", _take_dated_record),
    (rf"({_ISO}) \d{{1,9}} [\w.]{{1,60}} ({_LEVEL})(?:: {{1,8}}| \[\S{{1,160}}\] )", _take_dated_record),  # KServe
    (rf"\[({_ISO}) ([DIWEC]) \d{{1,9}} \d{{1,9}}\] (?:\(\w{{1,20}}\) )?", _take_dated_record),  # Ray's C++
    (rf"({_ISO}) \|(?! \S{{0,200}} {{1,200}}\| )(?: |$)", _take_stamp),  # not a table's first bar
    (rf"({_ISO}):?(?:[ \t]|$)", _take_stamp),
    (rf"time=({_ISO}) level=({_LEVEL}) (?:source=\S{{1,120}} )?msg=", _take_dated_record),
    (rf"\[?([IWEF])(\d{{3,4}} {_CLOCK})(?: {{1,8}}\d{{1,20}})? ({_PLACE})\] ?", _take_record),
    (r"\w{1,60}\.cc:\d{1,6}\] ", _drop),  # a paste that begins inside glog's prefix
    (r"(\d{1,6}\.\d\d\.\d{3}\.\d{3}) ([IWED])(?: |$)", _take_dated_record),
    (rf"\[(\d\d/\d\d/\d{{4}}-{_CLOCK})\] ", _take_stamp),
    (r"\[TRT(?:-LLM)?\] ", _drop),
    (r"\[RANK (\d{1,9})\] ", _take_rank),
    (r"\[([VDIWEF])\] (?:\[[a-z_]{2,12} {0,8}\] )?", _take_level),
    (r"([IWED]) (?=\w{1,40}_\w{1,40}: |(?:srv|slot|cmn) )", _take_level),  # llama.cpp without timestamps
    (rf"\[TensorRT-LLM\] ?\[({_LEVEL})\](?:\[\d{{1,4}}\])? ?", _take_level),
    (rf"\[? ?({_LEVEL})(?: ?\] ?|:(?:[\w.]{{1,60}}:| {{1,8}})| (?={_PLACE}:))(?:{_PLACE}: )?", _take_level),
    (r"[\w.-]{1,64}:(\d{1,9}):\d{1,9} \[(\d{1,3})\] (?=(?:\S{1,200} ){0,2}[NR]CCL )", _take_library_pid),
    (rf"\d{{4}}:\d\d:\d\d-{_CLOCK}:\(? {{0,6}}(\d{{1,9}})\)?(?::\[(\d{{1,4}})\])? ", _take_library_pid),
    (r"\[(pod/[\w./-]{1,300})\] ?", _take_label),
    (r"\[(\d{1,4},\d{1,4})\]<std(?:out|err)>: ?", _take_label),
    (r"\[(default\d{1,4})\]:", _take_label),
    (r"\[?([A-Za-z0-9][\w.-]{0,100})\]? {1,60}\|(?: |$)", _take_label),  # Compose; Podman's has brackets
    (r" {0,4}(\d{1,5}):(?: |$)", _take_label),
    (r"\[ {0,6}\d{1,9}\.\d{6}\] ", _drop),
    (rf"\[[\w./ -]{{1,40}}\]:? (?={_OPENS_A_LINE})", _drop),  # a supervisor's own tag
    (r"\.{3,200}(?=[A-Za-z/])", _drop),  # llama.cpp's progress, which ends in no line feed
    (rf" {{0,8}}\| (?=\[{_ISO}\] )", _drop),  # Buildkite's gutter
    (r"(?:ollama|llama-server|ovms|python|docker|wsl)(?:\.exe)? : ", _drop),  # PowerShell, on the first line of stderr
    (r">{1,3} |\ufffd{1,200} ?", _drop),
)


def _combine() -> tuple[re.Pattern[str], dict[int, tuple[Callable[..., None], slice]]]:
    """One pattern for all prefixes, and by each one's outer group: its handler and its inner groups."""
    combined = re.compile("|".join(f"(?P<p{position}>{pattern})" for position, (pattern, _) in enumerate(_PREFIXES)))
    starts = [*combined.groupindex.values(), combined.groups + 1]
    return combined, {
        start: (take, slice(start, end - 1))
        for (_, take), start, end in zip(_PREFIXES, starts, starts[1:], strict=False)
    }


_PREFIX, _HANDLERS = _combine()


def _unquote(text: str) -> str:
    return text.replace('\\"', '"').replace("\\n", " ").replace("\\\\", "\\")


def parse_line(text: str) -> ParsedLine:
    text = inert(text)
    if "0m" in text and _SPELLED_COLOUR.search(text, 0, 80):
        text = _SPELLED_COLOUR.sub("", text)
    line = ParsedLine()
    position = 0
    for _ in range(MAX_PREFIXES):
        prefix = _PREFIX.match(text, position)
        if prefix is None:
            break
        take, groups = _HANDLERS[prefix.lastindex or 0]
        take(line, *prefix.groups()[groups])
        position = prefix.end()
        if line.prefixes_every_line and not text.startswith(("[", "("), position):
            break
    message = text[position:].rstrip()
    if line.level and not line.prefixes_every_line:
        if quoted := _LOGFMT_MESSAGE.match(message):  # glog and logfmt
            message = _unquote(quoted[1] + message[quoted.end() :])
        elif "text_generation_" in message and (target := _TRACING_TARGET.search(message)):
            message = message[target.end() :]
    if "rank=" in message[-10:] and (field := _RANK_FIELD.search(message[-12:])):
        line.about_rank = _bounded(field[1])
    line.message = message
    return line
