"""Variables of the launch's environment on which the server or its collectives fail."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping

from msgspec.structs import replace

from inferwatch.core.preflight.fit.command import LLAMA, VLLM
from inferwatch.core.preflight.problem import Problem, Remedy

_MOST_INTERFACES = 8


def port_variable_problems(kind: str, environment: Mapping[str, str]) -> Iterator[Problem]:
    if kind == VLLM and "://" in environment.get("VLLM_PORT", ""):
        remedies = (
            Remedy("Kubernetes sets it for a Service named vllm: rename that, or set enableServiceLinks: false."),
            Remedy("Or start without VLLM_PORT.", unset=("VLLM_PORT",)),
        )
        yield Problem(
            rule="bad-variable", certain=True, title="VLLM_PORT is an address, not a number", remedies=remedies
        )


def interface_problems(
    kind: str, workers: int | None, environment: Mapping[str, str], interfaces: Collection[str]
) -> Iterator[Problem]:
    """`workers` is None where other nodes take part. Even a single worker joins a group of Gloo."""
    if kind == LLAMA:
        return
    gloo, nccl = environment.get("GLOO_SOCKET_IFNAME", ""), environment.get("NCCL_SOCKET_IFNAME", "")
    if len(gloo) > 1 and not all(name in interfaces for name in filter(None, gloo.split(","))):
        yield _no_interface("GLOO_SOCKET_IFNAME", gloo, workers, interfaces, is_sure=workers is not None)
    if nccl and not nccl.startswith("^") and workers != 1:  # starts of names, or whole ones after "="
        wanted = "|".join(re.escape(name.partition(":")[0]) for name in nccl.removeprefix("=").split(","))
        if not any(re.match(f"(?:{wanted}){'$' if nccl[0] == '=' else ''}", name) for name in interfaces):
            yield _no_interface("NCCL_SOCKET_IFNAME", nccl, workers, interfaces, is_sure=False)


def _no_interface(
    variable: str, value: str, workers: int | None, interfaces: Collection[str], is_sure: bool
) -> Problem:
    listed = ", ".join(sorted(interfaces)[:_MOST_INTERFACES])
    remedy = Remedy(f"Name the one that reaches the other nodes, of {listed}.")
    if workers is not None and "lo" in interfaces:
        remedy = Remedy(f"All workers are on this machine: start with {variable}=lo.", environment={variable: "lo"})
    title = f"{variable}={value[:60]} names a network interface that this machine lacks"
    return Problem(rule="bad-variable", certain=is_sure, title=title, remedies=(remedy,))


def of_variables(problem: Problem, variables: Mapping[str, str]) -> Problem:
    """`variables` has, by flag, the one that stands for it in this launch. Only that can be changed."""

    def reworded(text: str) -> str:
        return re.sub(r"--[a-z][a-z-]{0,60}", lambda flag: variables.get(flag[0], flag[0]), text)

    def changed(remedy: Remedy) -> Remedy:
        moved = {flag: value for flag, value in remedy.set.items() if flag in variables}
        say = remedy.say
        for flag, value in moved.items():
            say = say.replace(f"{flag} {value}", f"{variables[flag]}={value}")
        return replace(
            remedy,
            say=reworded(say),
            set={flag: value for flag, value in remedy.set.items() if flag not in moved},
            unset=tuple(variables.get(flag, flag) for flag in remedy.unset),
            environment=remedy.environment | {variables[flag]: value for flag, value in moved.items()},
        )

    if problem.rule not in ("bad-value", "file-missing"):  # otherwise a flag does as well, and overrides it
        return problem
    return replace(problem, title=reworded(problem.title), remedies=tuple(map(changed, problem.remedies)))
