"""Runs the checks of a launch side by side, and gives up on those that get no answer."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from functools import partial
from pathlib import Path

from inferwatch.collectors.models.planned_launch import PlannedLaunch
from inferwatch.collectors.models.threads import started
from inferwatch.collectors.preflight.checks import Check, checks_of, port_problems
from inferwatch.collectors.preflight.container_checks import container_checks
from inferwatch.collectors.preflight.readings import Readings
from inferwatch.core.errors import InputError
from inferwatch.core.launch.command import dialect_of
from inferwatch.core.launch.container_options import ContainerOptions
from inferwatch.core.launch.flags import parse_command, whole_number
from inferwatch.core.preflight.container import as_a_risk
from inferwatch.core.preflight.fit.command import read_command
from inferwatch.core.preflight.fit.machine import Machine
from inferwatch.core.preflight.problem import Foreseen, Outcome, Problem, Report, Unchecked
from inferwatch.core.preflight.variables import of_variables

_FOUND_TWICE = ("too-few-cards", "card-held", "host-ram")
_OF_THE_FIT = ("may-not-fit", "layout-refused", "context-refused", "cache-refused", "too-few-cards")
_STEP_SECONDS = 0.1
_LONGEST_WORK_SECONDS = 30.0


def check_launch(
    words: Sequence[str],
    environment: Mapping[str, str],
    patience_seconds: float,
    described: Machine | None = None,
    rootfs: str = "/",
    launched: float | None = None,
) -> Report:
    """Beside a launch that began at `launched`, it stays off the network."""
    try:
        command = read_command(words)
    except InputError:
        return _of_another_server(words, launched)
    if any(word.partition("=")[0] in ("-h", "--help", "--version", "--list-devices") for word in command.arguments):
        return Report(command.kind, unchecked=(Unchecked("the launch", "the command starts no server"),))
    try:
        launch = PlannedLaunch(command, Path(), environment, network=launched is None)
    except InputError as error:
        outcome = (
            error.problem if isinstance(error, Foreseen) and command.direct else Unchecked("the launch", str(error))
        )
        return _report(command.kind, {"the launch": [outcome]})
    read = Readings(launch, described, rootfs, launched)
    checks = checks_of(read)
    if command.direct:
        report = _report(command.kind, _run(checks, patience_seconds))
        return report._replace(problems=tuple(of_variables(one, launch.flag_variables) for one in report.problems))
    # Under docker, ssh or srun, the files, the cards and the port may all be others than those here.
    why = "a wrapper such as docker or ssh may give the launch other files, cards and limits"
    found: dict[str, list[Outcome]] = {name: [Unchecked(name, why)] for name in checks}
    if options := ContainerOptions.of(words):
        outcomes = _run(container_checks(read, options), patience_seconds)
        is_partial = ("/dev/shm", "the port")  # that nothing was found there proves little
        found |= {name: list(map(as_a_risk, seen)) for name, seen in outcomes.items() if seen or name not in is_partial}
    if described and any(isinstance(one, Unchecked) for one in found["the fit"]):
        fit = _run({"the fit": checks["the fit"]}, patience_seconds)["the fit"]
        if all(isinstance(one, Problem) and one.rule in _OF_THE_FIT for one in fit):
            found["the fit"] = fit
    return _report(command.kind, found)


def _of_another_server(words: Sequence[str], launched: float | None) -> Report:
    why = "check knows the launches of vLLM, SGLang and llama-server, and looks into no script"
    dialect = dialect_of(words)
    port = whole_number(parse_command(words).get("port")) if dialect else None
    if dialect is None or port is None:
        return Report(dialect.name if dialect else "", unchecked=(Unchecked("the launch", why),))
    problems = list(port_problems("0.0.0.0", port, launched, is_sure=False))
    return _report(dialect.name, {"the port": [*problems], "the rest": [Unchecked("the rest", why)]})


def _run(checks: Mapping[str, Check], patience_seconds: float) -> dict[str, list[Outcome]]:
    found: dict[str, list[Outcome]] = {name: [] for name in checks}
    futures = {name: started(partial(_collect, name, check, found[name])) for name, check in checks.items()}
    _wait(futures.values(), patience_seconds)
    why = f"the hub, the driver or a disk gave no answer in {patience_seconds:g} s"
    return {name: [*found[name], *([] if futures[name].done() else [Unchecked(name, why)])] for name in checks}


def _collect(name: str, check: Check, found: list[Outcome]) -> None:
    try:
        for outcome in check():
            found.append(outcome)  # one by one, since the check may never end
    except Foreseen as error:
        found += [error.problem, Unchecked(name, "")]
    except InputError as error:
        found.append(Unchecked(name, str(error)))
    except Exception as error:  # one check's fault must not cost the others, nor disturb a launch
        found.append(Unchecked(name, f"{type(error).__name__}: {error}"))


def _wait(futures: Collection[Future[None]], patience_seconds: float) -> None:
    """Only idle time counts, so that a busy machine gets the same answer."""
    end, idle_seconds = time.monotonic() + patience_seconds + _LONGEST_WORK_SECONDS, 0.0
    while idle_seconds < patience_seconds and time.monotonic() < end:
        worked = time.process_time()
        if not wait(futures, _STEP_SECONDS).not_done:
            return
        idle_seconds += _STEP_SECONDS if time.process_time() - worked < _STEP_SECONDS / 20 else 0


def _report(kind: str, found: Mapping[str, Sequence[Outcome]]) -> Report:
    unchecked = [one for outcomes in found.values() for one in outcomes if isinstance(one, Unchecked)]
    return Report(
        kind,
        problems=tuple(_distinct(found)),
        unchecked=tuple(Unchecked(one.what, one.why or "a problem above is in the way") for one in unchecked),
        is_blank=all(any(one.what == name for one in unchecked) for name in found),
    )


def _distinct(found: Mapping[str, Sequence[Outcome]]) -> Iterator[Problem]:
    """The certain ones first. Several checks stumble over one file or value, and `fit` finds a shortage too."""
    problems = [(name, one) for name, outcomes in found.items() for one in outcomes if isinstance(one, Problem)]
    kept: list[tuple[str, Problem]] = []
    for name, problem in sorted(problems, key=lambda pair: not pair[1].certain):
        alike = ((check, one) for check, one in kept if one.rule == problem.rule)
        if not any(_is_same(one, problem) or (one.rule in _FOUND_TWICE and check != name) for check, one in alike):
            kept.append((name, problem))
            yield problem


def _is_same(one: Problem, other: Problem) -> bool:
    """Of two with one rule. The remedy for a value names its flag."""
    is_same_value = one.rule == "bad-value" and one.remedies == other.remedies
    return is_same_value or one.title.partition(" should be ")[0] == other.title.partition(" should be ")[0]
