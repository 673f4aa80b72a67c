"""Putting an origin into words: which rank, which line, why, and what to try."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import PureWindowsPath

from inferwatch.core.diagnosis.advice import Circumstances, advise
from inferwatch.core.diagnosis.figures import derived_facts
from inferwatch.core.diagnosis.incident import MERE_TOPIC, NESTING, Finding, Incident, Said, Weight
from inferwatch.core.diagnosis.origin import Origin
from inferwatch.core.diagnosis.signal_names import signal_name
from inferwatch.core.patterns import search
from inferwatch.core.phases import PHASE_WORDS, Phase
from inferwatch.core.rules.book import RuleBook
from inferwatch.core.rules.rule import Rule
from inferwatch.core.snapshot import Blame, Cause, Notice
from inferwatch.core.text import format_ranks, one_line

MAX_QUOTE_CHARACTERS = 1000
MAX_RUN_CHARACTERS = 500
QUOTED_LINES = 8

# The stack is surer than the last progress line, which another rank may have printed. The first that matches counts.
_PHASE_CODE: tuple[tuple[Phase, re.Pattern[str]], ...] = (
    (
        "capturing-graphs",
        re.compile(r" in (?:capture_model|init_cuda_graphs|init_device_graphs)$|graph_runner\.py in capture"),
    ),
    ("profiling", re.compile(r" in (?:profile_run|determine_available_memory|determine_num_available_blocks)$")),
    ("loading-weights", re.compile(r" in (?:load_model|load_weights)$")),
    ("warming-up", re.compile(r" in (?:compile_or_warm_up_model|_dummy_sampler_run|warmup)$")),
    (
        "allocating-cache",
        re.compile(r" in (?:initialize_kv_cache|initialize_cache|get_kv_cache_configs?|init_memory_pool)$"),
    ),
    ("starting-workers", re.compile(r" in (?:init_device|init_torch_distributed|initialize_ray_cluster)$")),
    ("configuring", re.compile(r" in (?:create_engine_config|create_model_config)$")),
)
_BOILERPLATE = re.compile(
    r"CUDA kernel errors might|HIP kernel errors might|For debugging consider|Compile with `TORCH_USE|Search for `"
    r"|For further information visit|Set TORCH(?:DYNAMO|_LOGS)|You can suppress this|\[GPU\] ProgramBuilder"
)
_COMPILER_ERROR = re.compile(r"(?:^|: )(?:fatal )?error: |^[A-Z]\w{0,40}Error[:(]")
_PLUMBING = re.compile(r"[/\\]torch[/\\](?:nn[/\\]modules[/\\]module|_ops|utils[/\\]_\w{1,20})\.py in |\.pxi in ")
SIGNAL_RULES = {
    "SIGKILL": "killed",
    "SIGSEGV": "segfault",
    "SIGILL": "illegal-instruction",
    "SIGBUS": "bus-error",
    "SIGABRT": "aborted",
}


def _guess_from_words(finding: Finding) -> Rule | None:
    """A line that gives up often carries the reason too: "failed to load 'm' version 1: ImportError: …"."""
    weight, hit, said, _ = finding
    category = hit.rule.category if hit else None
    catch_all = weight == "vague" and category in ("crash", "model")
    if weight not in ("wrapper", "error-line") and not catch_all:
        return None
    lead, _, reason = said.text.partition(": ")
    for guess in (one for one in said.hits if one.rule.role == "fallback" and not one.rule.stack):
        if guess.rule.priority <= (1 if catch_all and category == "model" else MERE_TOPIC):
            continue  # weak words do not outweigh a rule
        only_in_lead = search(guess.pattern, lead) is not None and search(guess.pattern, reason) is None
        if weight == "error-line" or not only_in_lead:
            return guess.rule
    return None


def rule_of(incident: Incident, rules: RuleBook) -> Rule:
    weight, hit, _, _ = incident.finding
    if guess := _guess_from_words(incident.finding):
        return guess
    if hit is None:
        return rules.rules["unknown-error"]
    if weight in ("death", "vague", "wrapper") and (word := hit.groups.get("signal")):
        return rules.rules.get(SIGNAL_RULES.get(signal_name(word), ""), hit.rule)
    return hit.rule if hit.rule.category and hit.rule.title else rules.rules["cause-missing"]


def phase_of(incident: Incident) -> Phase | None:
    if incident.phase != "serving":
        for phase, code in _PHASE_CODE:
            if any(code.search(frame) for frame in incident.stack):
                return phase
    return incident.phase


def quote(incident: Incident) -> str:
    weight, hit, said, link = incident.finding
    lines = [
        one for one in link.message if one is said or not (NESTING.search(one.text) or _BOILERPLATE.match(one.text))
    ]
    place, heading = lines.index(said), ""
    if place > 2 or sum(len(one.text) for one in lines[:place]) > MAX_QUOTE_CHARACTERS // 3:
        # An exception's first line says what failed, and the line far below it why.
        is_exception = incident.kind == "exception" and lines[0] is link.message[0]
        heading = f"{one_line(lines[0].text, MAX_QUOTE_CHARACTERS // 5)} … " if is_exception else ""
        lines = lines[place:]
    text = one_line(
        " ".join(one.text for one in (lines[:QUOTED_LINES] if lines[0] is not said else _telling_lines(lines))), 1 << 16
    )
    start = hit.start_in(text) if hit and weight != "unknown" else 0
    if start > MAX_QUOTE_CHARACTERS * 2 // 3:
        text = "…" + text[start - MAX_QUOTE_CHARACTERS // 4 :]
    last = [] if link is incident.links[-1] else incident.links[-1].message
    if last and last[0].text not in text and _adds_to_the_story(last[0], weight):
        outcome = " ".join(one.text for one in _telling_lines(last))
        text = f"{one_line(text, MAX_QUOTE_CHARACTERS * 2 // 5)} → {outcome}"
    return one_line(heading + text, MAX_QUOTE_CHARACTERS)


def _adds_to_the_story(said: Said, weight: Weight) -> bool:
    """Whether the end of a chain is worth quoting after its beginning, which has this weight."""
    if weight == "cause":
        return any(hit.rule.role == "cause" for hit in said.hits)
    return weight in ("unknown", "vague") and all(hit.rule.role in ("fallback", "vague") for hit in said.hits)


def _telling_lines(lines: list[Said]) -> list[Said]:
    """A compiler prints its command line or the kernel's source first, and the error far below."""
    errors = [one for one in lines[1:] if _COMPILER_ERROR.search(one.text)]
    is_long = len(lines) > QUOTED_LINES or sum(len(one.text) for one in lines) > MAX_QUOTE_CHARACTERS
    return [lines[0], *errors[:2]] if errors and is_long else lines[:QUOTED_LINES]


def _quote_run(origin: Origin) -> str:
    """C and C++ servers log one failure as a line from each function on the way out; its neighbours belong to it."""
    text = quote(origin.incident)
    place = origin.run.index(origin.incident)
    after = [quote(one) for one in origin.run[place + 1 : place + 2]]
    before = [quote(one) for one in origin.run[max(0, place - 1) : place] if one.weight == "error-line"]
    whole = " ".join([*before, text, *after])
    text = whole if len(whole) <= MAX_RUN_CHARACTERS else text
    if origin.lead and (lead := quote(origin.lead)) not in text:
        return one_line(f"{one_line(lead, MAX_QUOTE_CHARACTERS // 3)} → {text}", MAX_QUOTE_CHARACTERS)
    return text


def _circumstances(incident: Incident, rank: int | None, launch: Circumstances) -> Circumstances:
    _, hit, said, link = incident.finding
    facts = dict(launch.facts)
    for other in reversed(incident.hits):  # one message can show several things: the card's size, and the model's
        facts |= other.groups
    facts |= hit.groups if hit else {}
    facts |= derived_facts(facts, launch.flags, said.text)
    facts["error"] = re.split(r":| \(", said.text.removeprefix("what():").strip())[0].rpartition(".")[2][:60]
    if link.stack:
        path, _, function = next(
            (frame for frame in reversed(link.stack) if not _PLUMBING.search(frame)), link.stack[-1]
        ).rpartition(" in ")
        facts["place"] = f"{function or 'code'} ({PureWindowsPath(path).name})"  # it splits at either slash
    if rank is not None:
        facts["rank"] = str(rank)
    return replace(launch, facts=facts, phase=phase_of(incident), stack=incident.stack)


def _others(origin: Origin, workers: int | None) -> str:
    def ranks(blame: Blame) -> list[int]:
        return [rank for rank, own in origin.blame.items() if own == blame]

    if ranks("suspect"):
        return f"; {format_ranks(ranks('knock-on'))} waited, and rank {origin.rank}, which said nothing, is the suspect"
    alike, followed = ranks("alike"), ranks("knock-on")
    if alike and len(alike) + 1 == workers:
        return "; both ranks failed alike" if workers == 2 else f"; all {workers} ranks failed alike"
    clauses = [f"; {format_ranks(alike)} failed alike"] if alike else []
    return "".join([*clauses, *([f"; {format_ranks(followed)} failed after it"] if followed else [])])


def _place(origin: Origin, phase: Phase | None, several_logs: bool) -> str:
    incident = origin.incident
    number, node = incident.finding.said.number, incident.speaker.node
    parts = []
    if origin.rank is not None and origin.blame.get(origin.rank) != "suspect":
        parts.append(f"rank {origin.rank}")
    if node:
        parts.append(f"on {node}")
    if number is not None:
        parts.append(f"line {number} of {incident.source}" if several_logs and not node else f"line {number}")
    if phase not in (None, "configuring"):  # a log that shows no later phase may merely not print them
        parts.append(f"while {PHASE_WORDS[phase]}")
    return ", ".join(parts) + ": " if parts else ""


def _shown(origin: Origin) -> list[Incident]:
    return [origin.lead, *origin.run] if origin.lead and origin.lead not in origin.run else origin.run


def explain(origin: Origin, rules: RuleBook, launch: Circumstances, workers: int | None, several_logs: bool) -> Cause:
    incident = origin.incident
    rule = rule_of(incident, rules)
    launch = _circumstances(incident, origin.rank, launch)
    title = launch.title(rule.title)
    return Cause(
        rule=rule.id,
        category=rule.category or "crash",
        title=title,
        text=_quote_run(origin),
        advice=advise(rules, rule, launch) or advise(rules, rules.rules["unknown-error"], launch),
        rank=origin.rank,
        line=incident.finding.said.number,
        source=incident.source,
        node=incident.speaker.node,
        phase=launch.phase,
        summary=one_line(f"{_place(origin, launch.phase, several_logs)}{title}{_others(origin, workers)}."),
        evidence=tuple(line for one in _shown(origin) for line in one.evidence),
    )


def warn(
    incident: Incident, rules: RuleBook, launch: Circumstances, rank: int | None, survived: bool = False
) -> Notice:
    hit = incident.finding.hit
    rule = hit.rule if hit else rules.rules["unknown-error"]
    launch = _circumstances(incident, rank, launch)
    return Notice(
        rule="survived-error" if survived else rule.id,
        title=("The server went on after an error: " if survived else "") + launch.title(rule.title),
        line=incident.finding.said.number,
        rank=rank,
        advice=tuple(filter(None, map(launch.fill, rule.advice))),
        evidence=(quote(incident),),
    )
