"""The words of the log that a cause or a warning quotes."""

from __future__ import annotations

from inferwatch.core.diagnosis.assessment import RETHROWN, Message, Weight
from inferwatch.core.diagnosis.incident import Incident
from inferwatch.core.diagnosis.root_cause import RootCause
from inferwatch.core.dialects import any_of
from inferwatch.core.matching.regex import regex
from inferwatch.core.privacy.inert import one_line

MAX_QUOTE_CHARACTERS = 1000
MAX_RUN_CHARACTERS = 500
QUOTED_LINES = 8

_TORCH_BOILERPLATE = (
    r"CUDA kernel errors might|HIP kernel errors might|For debugging consider|Compile with `TORCH_USE|Search for `"
    r"|For further information visit|Set TORCH(?:DYNAMO|_LOGS)|You can suppress this"
)
BOILERPLATE = regex(any_of(lambda dialect: dialect.boilerplate, _TORCH_BOILERPLATE))
_COMPILER_ERROR = regex(r"(?:^|: )(?:fatal )?error: |^[A-Z]\w{0,40}Error[:(]")


def quote(incident: Incident) -> str:
    weight, hit, message, exception = incident.assessment
    lines = [
        one
        for one in exception.messages
        if one is message or not (RETHROWN.search(one.text) or BOILERPLATE.match(one.text))
    ]
    place, heading = lines.index(message), ""
    if place > 2 or sum(len(one.text) for one in lines[:place]) > MAX_QUOTE_CHARACTERS // 3:
        # An exception's first line says what failed, and the line far below it why.
        is_exception = incident.kind == "exception" and lines[0] is exception.messages[0]
        heading = f"{one_line(lines[0].text, MAX_QUOTE_CHARACTERS // 5)} … " if is_exception else ""
        lines = lines[place:]
    text = one_line(
        " ".join(one.text for one in (lines[:QUOTED_LINES] if lines[0] is not message else _telling_lines(lines))),
        1 << 16,
    )
    start = hit.start_in(text) if hit and weight != "unknown" else 0
    if start > MAX_QUOTE_CHARACTERS * 2 // 3:
        text = "…" + text[start - MAX_QUOTE_CHARACTERS // 4 :]
    last = [] if exception is incident.chain[-1] else incident.chain[-1].messages
    if last and last[0].text not in text and _is_worth_adding(last[0], weight):
        outcome = " ".join(one.text for one in _telling_lines(last))
        text = f"{one_line(text, MAX_QUOTE_CHARACTERS * 2 // 5)} → {outcome}"
    return one_line(heading + text, MAX_QUOTE_CHARACTERS)


def _is_worth_adding(message: Message, weight: Weight) -> bool:
    """Whether the end of a chain is worth quoting after its beginning, which has this weight."""
    if weight == "cause":
        return any(hit.rule.role == "cause" for hit in message.hits)
    return weight in ("unknown", "vague") and all(hit.rule.role in ("fallback", "vague") for hit in message.hits)


def _telling_lines(lines: list[Message]) -> list[Message]:
    """The first lines; of a compiler's long message, the first and the errors far below it."""
    errors = [one for one in lines[1:] if _COMPILER_ERROR.search(one.text)]
    is_long = len(lines) > QUOTED_LINES or sum(len(one.text) for one in lines) > MAX_QUOTE_CHARACTERS
    return [lines[0], *errors[:2]] if errors and is_long else lines[:QUOTED_LINES]


def quote_with_neighbours(root: RootCause) -> str:
    """The quote with the error lines beside it. C and C++ servers log a line from each function on the way out."""
    text = quote(root.incident)
    place = root.run.index(root.incident)
    after = [quote(one) for one in root.run[place + 1 : place + 2]]
    before = [quote(one) for one in root.run[max(0, place - 1) : place] if one.weight == "error-line"]
    whole = " ".join([*before, text, *after])
    text = whole if len(whole) <= MAX_RUN_CHARACTERS else text
    lead = quote(root.lead) if root.lead else one_line(root.incident.last_words)
    if lead not in text:
        return one_line(f"{one_line(lead, MAX_QUOTE_CHARACTERS // 3)} → {text}", MAX_QUOTE_CHARACTERS)
    return text
