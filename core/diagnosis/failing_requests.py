"""The warning for requests that keep failing while the server stays up."""

from __future__ import annotations

from collections.abc import Mapping

from msgspec.structs import replace

from inferwatch.core.diagnosis.advice import AdviceContext, Advised, advise
from inferwatch.core.launch.failed_requests import FailureRun
from inferwatch.core.launch.flags import whole_number
from inferwatch.core.privacy.inert import one_line
from inferwatch.core.rules.book import RuleBook
from inferwatch.core.snapshot import REQUESTS_FAILING, Notice

_BY_STATUS = {
    "401": "The clients send no API key, or a wrong one.",
    "403": "The clients send no API key, or a wrong one.",
    "404": "The clients ask for a model or a route that this server does not have: compare with its /v1/models.",
    "429": "The server turns requests away for load: send fewer, or add a replica.",
    "503": "The server turns requests away, for load or because it is not ready.",
    "4": "The server refuses what the clients send, and its answer to them says why.",
    "5": "The server fails on them. Its answer to the client, or the lines above in its log, say why.",
}
_USUAL_REFUSAL = "Mostly a prompt and its max_tokens together are longer than the context."


def statuses_text(statuses: Mapping[str, float]) -> str:
    return ", ".join(
        f"{count:,.0f} with HTTP {status}" for status, count in sorted(statuses.items(), key=lambda pair: -pair[1])
    )


def status_advice(statuses: Mapping[str, float], has_message: bool = False) -> tuple[str, ...]:
    if has_message and not statuses:
        return ("If the message is about a request, have the client correct it. Else see the lines above in the log.",)
    status = max(statuses, key=statuses.__getitem__, default="5")
    said = _BY_STATUS.get(status) or _BY_STATUS.get(status[0], _BY_STATUS["5"])
    return (f"{said} {_USUAL_REFUSAL}" if said == _BY_STATUS["4"] and not has_message else said,)


def _advice_for(
    message: str, run: FailureRun, rules: RuleBook, servers: frozenset[str], launch: AdviceContext
) -> Advised:
    """Where the server tells only the client why, the route and the launch may still show it."""
    answering = servers if message else servers & {launch.server}  # an embedded server's routes are not the clients'
    launch = launch.knowing(some_answered="yes" if run.answered or run.answered_since > 0 else None)
    for hit in rules.aside_hits("request", message or run.usual_request, answering):
        if launch.meets(hit.rule):
            tokens, context = (whole_number(one) for one in (hit.groups.get("tokens"), launch.value("slot_tokens")))
            exceeds = "yes" if tokens and context and tokens > context else None
            return advise(rules, hit.rule, launch.knowing(exceeds_context=exceeds, **hit.groups))
    is_the_servers = run.has_unhandled or any(status.startswith("5") for status in run.statuses)
    if message and is_the_servers:  # perhaps a known issue
        return advise(rules, rules.used_for("unknown-exception").rule, replace(launch, message=message))
    return Advised()


def failing_notice(
    run: FailureRun, rules: RuleBook, servers: frozenset[str], launch: AdviceContext, time: float | None
) -> Notice:
    explains_most = 2 * run.kinds.total() >= run.failed
    line, message = (explains_most and run.commonest) or (run.line, "")
    advice, fixes = _advice_for(message, run, rules, servers, launch)
    share = f"of {run.failed + run.answered:,} requests" if run.answered else "requests in a row"
    share = "request" if run.failed + run.answered == 1 else share
    status = f" with HTTP {run.statuses.most_common(1)[0][0]}" if len(run.statuses) == 1 else ""
    evidence = [
        statuses_text(run.statuses),
        one_line(message or run.usual_request),
        "later requests were answered" * (run.answered_since > 2),
    ]
    return Notice(
        rule=REQUESTS_FAILING,
        title=one_line(f"{run.failed:,} {share} failed{status}" + (f": {message}" if message else ""), 300),
        line=line,
        advice=advice or status_advice(run.statuses, bool(message)),
        fixes=fixes,
        evidence=tuple(filter(None, evidence)),
        time=time,
    )
