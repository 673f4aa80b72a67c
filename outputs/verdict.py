"""The verdict on a launch, as text for a terminal."""

from __future__ import annotations

from collections.abc import Sequence

from inferwatch.core.dialects import dialect_named
from inferwatch.core.formatting import format_duration
from inferwatch.core.launch.phases import PHASE_WORDS
from inferwatch.core.privacy.inert import inert, one_line
from inferwatch.core.snapshot import LAST_ERROR, RESTARTED, UNREADABLE, Cause, LogLine, Notice, ServerView
from inferwatch.outputs.launch_text import advice_lines, launch_lines
from inferwatch.outputs.memory_text import memory_lines

EVIDENCE_LINES = 12
EVIDENCE_WIDTH = 240


def server_label(server: ServerView) -> str:
    """As in "vllm 0.14.1 Qwen/Qwen3-8B"; empty when nothing is known."""
    word = server.version and dialect_named(server.kind).version_word
    return one_line(" ".join(filter(None, (server.kind, word, server.version, server.model))), 200)


def state_sentence(server: ServerView) -> str:
    """As in "FAILED after 3m12s while loading weights"."""
    if server.state == "ready":
        return "READY" + after(server.ready_seconds) + (f" at {one_line(server.url)}" if server.url else "")
    if server.state == "failed":
        phase = (server.cause and server.cause.phase) or server.phase
        return "FAILED" + after(server.elapsed_seconds) + (f" while {PHASE_WORDS[phase]}" if phase else "")
    if server.state == "stopped":
        return "STOPPED" + after(server.elapsed_seconds)
    if server.state == "starting":
        in_doubt = any(warning.rule in (RESTARTED, UNREADABLE, LAST_ERROR) for warning in server.warnings)
        doing = f", {PHASE_WORDS[server.phase]}" if server.phase else ""
        if not (doing or in_doubt) and any(log.lines and log.ended for log in server.logs):
            return "STARTING, as far as can be told: no line shows a phase, readiness or a failure"
        return f"STARTING{doing}" + ("" if in_doubt else "; no failure so far")
    return "UNKNOWN: no sign of a server starting, serving or failing"


def cause_sentence(cause: Cause) -> str:
    return one_line(cause.summary or cause.title)


def warning_sentence(warning: Notice) -> str:
    places = [
        f"{name} {number}" for name, number in (("rank", warning.rank), ("line", warning.line)) if number is not None
    ]
    places = [place for place in places if f"{place} " not in warning.title]
    return one_line(warning.title + (f" ({', '.join(places)})" if places else ""))


def verdict_text(server: ServerView, whole: bool = False) -> str:
    """Several lines, with no control codes and no final line feed. `whole`: with its memory, start and findings."""
    label = server_label(server)
    lines = [f"{label}: {state_sentence(server)}" if label else state_sentence(server)]
    if server.cause:
        lines += _cause_lines(server.cause)
        if server.past:
            lines.append(f"History: {one_line(server.past)}")
        if server.cause.category in ("gpu-memory", "kv-cache") and (memory := memory_lines(server)):
            lines += ["", *memory]
    if server.warnings:
        lines.append("")
    for warning in server.warnings:
        lines.append(f"Warning: {warning_sentence(warning)}")
        lines += advice_lines(warning.advice, warning.fixes, "  ")
    if whole and not server.cause and (launch := launch_lines(server)):
        lines += ["", *launch]
    lines += [f"No log: {one_line(log.unavailable)}" for log in server.logs if log.unavailable]
    return "\n".join(lines)


def launches_text(servers: Sequence[ServerView]) -> str:
    """The verdicts, each under the names of its files if there are several."""
    if len(servers) == 1:
        return verdict_text(servers[0], whole=True)
    files = (one_line(", ".join(log.source for log in server.logs), 300) for server in servers)
    return "\n\n".join(
        f"== {names}\n{verdict_text(server, whole=True)}" for names, server in zip(files, servers, strict=True)
    )


def after(seconds: float | None) -> str:
    return f" after {format_duration(seconds)}" if seconds and seconds >= 1 else ""


def _cause_lines(cause: Cause) -> list[str]:
    lines = [f"{cause_sentence(cause)} [{cause.category}]", ""]
    evidence = _up_to_the_cause(cause)
    if cause.line is None or not any(line.number == cause.line for line in evidence):
        evidence = [line for line in evidence if line.text != cause.text]
        evidence.append(LogLine(number=cause.line or 0, text=cause.text))
    width = max(len(str(line.number)) for line in evidence)
    for line in evidence:
        is_cause = line is evidence[-1] if cause.line is None else line.number == cause.line
        text = one_line(cause.text) if is_cause else _cut(inert(line.text).replace("\n", " ").rstrip())
        lines.append(f"{'>' if is_cause else ' '} {line.number or '':>{width}} | {text}".rstrip())
    if cause.advice:
        lines.append("")
    return lines + advice_lines(cause.advice, cause.fixes)


def _up_to_the_cause(cause: Cause) -> list[LogLine]:
    """The lines that lead to the cause, filled up with those that follow when there are few."""
    evidence = [line for line in cause.evidence if line.text.strip(" ^~")]
    end = next((index + 1 for index, line in enumerate(evidence) if line.number == cause.line), len(evidence))
    return evidence[max(0, end - EVIDENCE_LINES) :][:EVIDENCE_LINES]


def _cut(text: str) -> str:
    return text if len(text) <= EVIDENCE_WIDTH else text[: EVIDENCE_WIDTH - 1] + "…"
