"""Where our assumptions and the source disagree."""

import re

from inferwatch.core.matching.literals import required_words
from inferwatch.core.rules.settings import setting_named
from inferwatch.core.rules.versions import is_within
from tests.sources.assumptions import advised_settings, message_patterns, metric_names

# Written by Uvicorn, Gin or Rust's runtime on the server's behalf, or by a server that it embeds.
BY_OTHERS = re.compile(r'application s|shutting down|uvicorn|http/|"post |"get |\[gin|^\^error: |^llm engine')


def settings_missing(checkouts):
    """A release must have each advised setting, unless core/rules/settings/ says that it has not."""
    server = checkouts[0].server
    for name in advised_settings(server):
        if not any(checkout.has(name) for checkout in checkouts):
            yield f"{server}: no release has {name}"
            continue
        for checkout in (one for one in checkouts if one.release and not one.has(name)):
            setting = setting_named(server, name)
            if is_within(checkout.release, setting.versions if setting else ""):
                yield f"{checkout}: {name} is advised, and this release lacks it"


def metrics_missing(checkouts):
    for name in metric_names(checkouts[0].server):
        # A client library adds the suffix, and some servers the prefix.
        stem = re.sub(r"_(?:total|sum|count)$", "", name)
        forms = {name, stem, *(re.sub(r"^[a-z]+[:_]", "", one) for one in (name, stem))}
        if not any(form in checkout.words for checkout in checkouts for form in forms):
            yield f"{checkouts[0].server}: no release has the metric {name}"


def _is_written(words, checkout):
    """A value may stand anywhere in a message, so three words in a row will do. So will each word by itself, if one
    of them begins a string: a structured logger puts the message together from its names."""
    text, parts = checkout.lower_text, words.split()
    if any(" ".join(parts[at : at + 3]).strip(",:=") in text for at in range(max(1, len(parts) - 2))):
        return True
    names = re.findall(r"[a-z]\w+", words)
    return all(name in text for name in names) and any(re.search(rf'"(?:%s: +|{{)?{name}', text) for name in names)


def patterns_missing(checkouts):
    for field, pattern in message_patterns(checkouts[0].server):
        found = (_is_written(words, checkout) for checkout in reversed(checkouts) for words in required_words(pattern))
        if not BY_OTHERS.search(pattern.lower()) and not any(found):
            yield f"{checkouts[0].server}: no release prints {field} {pattern!r}"


def disagreements(checkouts):
    return [*settings_missing(checkouts), *metrics_missing(checkouts), *patterns_missing(checkouts)]
