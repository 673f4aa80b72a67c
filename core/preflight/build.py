"""What the installed server was built for, against the driver and the cards."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from inferwatch.core.events import Gpu
from inferwatch.core.preflight.problem import Outcome, Problem, Remedy, Unchecked

_FIRST_DRIVER = {11: 450, 12: 525, 13: 580}  # by CUDA's major version
_TARGET = re.compile(r"(sm|compute)_(\d{1,2})(\d)[af]?")
_TORCH_INDEX = "https://download.pytorch.org/whl"


class Kernels(NamedTuple):
    owner: str  # "PyTorch 2.8.0"
    targets: frozenset[str]  # "sm_90" is machine code, "compute_90" is PTX; "gfx942"
    is_essential: bool  # nothing runs without them


class Build(NamedTuple):
    name: str  # "vLLM 0.32.0"
    device: str = ""  # "cuda", "rocm" or "cpu"; empty for another, or where it cannot be told
    cuda: str = ""
    has_cpu_torch: bool = False
    has_other_driver: bool = False  # forward compatibility, or a Jetson: NVML does not tell what CUDA will find
    is_complete: bool = True  # no plugin can bring another platform
    release: str | None = None


def driver_problems(build: Build, gpus: Sequence[Gpu]) -> Iterator[Outcome]:
    nvidia = [gpu for gpu in gpus if gpu.vendor == "nvidia"]
    if build.has_cpu_torch and nvidia and build.device != "cpu":
        remedy = Remedy(f"Install the same release of torch with CUDA, from {_TORCH_INDEX}.")
        title = f"PyTorch was built without CUDA, and {build.name} was not built for a CPU"
        yield Problem(rule="torch-without-cuda", certain=False, title=title, remedies=(remedy,))
    if not (build.cuda and nvidia):
        return
    driver = nvidia[0].health.cuda_version
    if driver is None:
        yield Unchecked("the driver", nvidia[0].detail or "it does not say which CUDA it runs")
    # Within a major version, machine code runs on any driver.
    elif (major := _numbers(build.cuda)[0]) > _numbers(driver)[0]:
        release = f"release {_FIRST_DRIVER[major]} or later" if major in _FIRST_DRIVER else f"one for CUDA {major}"
        remedies = (
            Remedy(f"Install a build of the server and its libraries for CUDA {_numbers(driver)[0]}."),
            Remedy(f"Or upgrade NVIDIA's driver to {release}."),
        )
        title = f"{build.name} was built for CUDA {build.cuda}, and the driver runs up to CUDA {driver}"
        is_sure = build.device == "cuda" and build.is_complete and not build.has_other_driver
        yield Problem(rule="driver-too-old", certain=is_sure, title=title, remedies=remedies)


def kernel_problems(
    build: Build, kernels: Sequence[Kernels], gpus: Sequence[Gpu], environment: Mapping[str, str]
) -> Iterator[Outcome]:
    """`gpus` are those that the launch would take."""
    what = "the cards against the wheel's architectures"
    for gpu in {gpu.health.capability: gpu for gpu in gpus if gpu.vendor in ("nvidia", "amd")}.values():
        capability, prefixes = gpu.health.capability, "gfx" if gpu.vendor == "amd" else ("sm_", "compute_")
        for_vendor = [one for one in kernels if any(target.startswith(prefixes) for target in one.targets)]
        if not (capability and for_vendor):
            yield Unchecked(
                what, "the build does not list them" if capability else "the driver does not name the card's"
            )
        elif gpu.vendor != "amd" or "HSA_OVERRIDE_GFX_VERSION" not in environment:
            yield from _lacking_kernels(build, for_vendor, gpu, capability)


def _lacking_kernels(build: Build, kernels: Sequence[Kernels], gpu: Gpu, capability: str) -> Iterator[Problem]:
    card, driver = gpu.name or gpu.key, gpu.health.cuda_version
    for one in kernels:
        usable = {target for target in one.targets if _runs_on(target, capability)}
        if not usable:
            listed = " ".join(sorted(one.targets, key=lambda target: (len(target), target)))
            title = f"{one.owner} has no kernels for the {card} ({capability}), only for {listed}"
            is_sure = one.is_essential and gpu.vendor == "nvidia" and build.is_complete
            yield Problem(rule="no-kernels-for-card", certain=is_sure, title=title, remedies=_rebuilds(gpu, capability))
            return
        is_only_ptx = all(target.startswith("compute_") for target in usable)
        if (
            is_only_ptx
            and driver
            and build.cuda
            and _numbers(driver) < _numbers(build.cuda)
            and not build.has_other_driver
        ):
            title = (
                f"the driver has to compile the kernels of {one.owner} for the {card}, "
                f"and its CUDA {driver} is older than their CUDA {build.cuda}"
            )
            remedies = (Remedy(f"Upgrade NVIDIA's driver to one for CUDA {build.cuda}."), *_rebuilds(gpu, capability))
            yield Problem(rule="no-kernels-for-card", certain=False, title=title, remedies=remedies)
            return


def _runs_on(target: str, capability: str) -> bool:
    """Machine code runs on later cards of its own major version, and PTX on all later cards."""
    found = _TARGET.fullmatch(target)
    if found is None or capability.startswith("gfx"):
        return target == capability
    built, card = (int(found[2]), int(found[3])), _numbers(capability)
    return built <= card and (found[1] == "compute" or built[0] == card[0])


def _rebuilds(gpu: Gpu, capability: str) -> tuple[Remedy, ...]:
    if gpu.vendor == "amd":
        return (Remedy(f"Install a build for {capability}, or build from source for it."),)
    which = "for CUDA 12.8 or later" if _numbers(capability) >= (10, 0) else "that still supports this card"
    return (Remedy(f"Install a build {which}, or build from source for architecture {capability}."),)


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"\d{1,6}", version)[:2]) or (0,)
