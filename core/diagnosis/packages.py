"""Which Python package an error is about, and how to install a version of it that fits."""

from __future__ import annotations

import re
import sys
from collections.abc import Mapping, Sequence

from inferwatch.core.dialects import DIALECTS, of_all
from inferwatch.core.matching.regex import regex
from inferwatch.core.rules.versions import allows, is_within, release_of

_SERVERS = of_all(lambda dialect: dialect.code.packages)
# Where the name on PyPI is not the module's.
_DISTRIBUTIONS = {
    "PIL": "pillow", "cuda": "cuda-python", "cutlass": "nvidia-cutlass-dsl", "cv2": "opencv-python-headless",
    "distutils": "setuptools", "flash_attn_2_cuda": "flash-attn", "flashinfer": "flashinfer-python",
    "google": "protobuf", "grpc": "grpcio", "pkg_resources": "setuptools", "pynvml": "nvidia-ml-py",
    "quack": "quack-kernels", "sklearn": "scikit-learn",
    "tvm_ffi": "apache-tvm-ffi", "yaml": "pyyaml", "zmq": "pyzmq",
}  # fmt: skip
_RENAMED = {old: new for dialect in DIALECTS.values() for old, new in dialect.code.renamed.items()}
_INSTALLED = regex(r"-packages[/\\](\w{1,60})[/\\.]")
# A checkout can lie anywhere, so only well-known names are looked for in its path.
_CHECKED_OUT = regex(
    rf"[/\\]({'|'.join(_SERVERS)}|torch|transformers|flashinfer|aiter|xformers|flash_attn|lmcache|deep_gemm)(?=[/\\])"
)
_NAMED = regex(
    r"-packages[/\\](\w{1,60})[/\\.]\S{0,300}so[\d.]{0,10}: undefined symbol"
    r"|Could not load this library: \S{0,300}-packages[/\\](\w{1,60})[/\\]"
    r"|(?:cannot import name '\w{1,200}' from|No module named|\bmodule) '([A-Za-z]\w{0,60})[.']"
    r"|\boperator ([a-z]\w{1,60})::\w{1,60} does not exist"
)
_FOR_ANOTHER_TORCH = regex(r"undefined symbol|Could not load this library|\boperator \S{1,130} does not exist")
_OWN_EXCEPTION = regex(r"([a-z]\w{1,60})\.[\w.<>]{1,200}:")
_OF_TRANSFORMERS = regex(r"Tokenizer|Processor|\bAuto[A-Z]|Pre[Tt]rained|Transformers|[Rr]ope|DynamicCache")
_USES_TRANSFORMERS = regex(r"transformers_utils|multimodal[/\\]process|models[/\\]transformers")
# The function that was called wrongly has no frame, but the caller's line or file often has its package's name.
_WRONG_CALL = regex(r"TypeError|AttributeError|\(\) expected|number of arguments")
_CALLED = regex(
    r"flashinfer|flash_attn|xformers|aiter|deep_gemm|deep_ep|compressed_tensors|mistral_common|xgrammar|outlines"
    r"|lmcache|bitsandbytes|sgl_kernel|nixl|torchao|huggingface_hub"
)
_BUILDS_KERNELS = regex(r" in (?:build|run)_ninja$")  # it only passes on what the compiler said
# A package that cannot read a file has met a bad file, whatever its version.
_ABOUT_A_FILE = regex(r"(?:[\w.]{1,60}\.)?(?:JSONDecode|UnicodeDecode|FileNotFound|(?:Is|Not)ADirectory)Error|yaml\.")
_REMOTE_CODE = "the model's own code"


def _module_of(frame: str) -> str | None:
    if "transformers_modules" in frame:
        return _REMOTE_CODE
    found = _INSTALLED.findall(frame) or _CHECKED_OUT.findall(frame)
    return found[-1] if found else None


def _distribution(module: str) -> str:
    return module if module == _REMOTE_CODE else _DISTRIBUTIONS.get(module, module.replace("_", "-").lower())


def raising_package(lines: Sequence[str]) -> str | None:
    """The installed one that has the last frame of these lines."""
    modules = [module for line in lines if 'File "' in line for module in _INSTALLED.findall(line)]
    return _distribution(modules[-1]) if modules else None


def _suspect(message: str, modules: list[str], raised_at: str) -> str | None:
    """`modules` are those of the frames, the innermost first."""
    if named := _NAMED.search(message):
        return next(filter(None, named.groups()))
    if _BUILDS_KERNELS.search(raised_at) or _ABOUT_A_FILE.match(message):
        return None
    if _WRONG_CALL.search(message) and "tvm_ffi" in raised_at:  # the adapter is the caller's, the fault the library's
        return "tvm_ffi"
    if (own := _OWN_EXCEPTION.match(message)) and own[1] in _DISTRIBUTIONS:  # its frames may be hidden, or native
        return own[1]
    if modules and modules[0] not in (*_SERVERS, _REMOTE_CODE):
        return modules[0]
    if _WRONG_CALL.search(message) and (called := _CALLED.search(f"{message} {raised_at}")):
        return called[0]
    is_used = _OF_TRANSFORMERS.search(message) or _USES_TRANSFORMERS.search(raised_at) or _REMOTE_CODE in modules[:1]
    return "transformers" if is_used else None


def _fitting_versions(installed: str | None, required: str, message: str) -> str | None:
    release = release_of(installed)
    if required and (release is None or not allows(required, installed or "")):
        return required
    if release is None or _FOR_ANOTHER_TORCH.search(message):  # which may be an older one as well
        return None
    # pip has allowed this version, so it is newer than the server knew.
    major, _, rest = release.partition(".")
    oldest = re.search(r">=([\d.]{1,20})", required)
    if oldest and int(major) > int(oldest[1].partition(".")[0]):
        return f">={oldest[1]},<{major}"
    if oldest:
        return None if is_within(release, f"=={oldest[1]}") else f"=={oldest[1]}"
    return None if "==" in required else f"<{major}.{rest.partition('.')[0] or 0}"


def package_facts(message: str, stack: Sequence[str], source_line: str, facts: Mapping[str, str]) -> dict[str, str]:
    """`suspect` and the `caller` that uses it; with the installed versions, `installed` and `pip_install` too."""
    # Every package calls into torch, so its frames count only while it is being imported.
    frames = (frame for frame in reversed(stack) if _module_of(frame) != "torch" or frame.endswith("<module>"))
    modules = list(filter(None, map(_module_of, frames)))
    module = _suspect(message, modules, " ".join([source_line, *stack[-1:]]))
    if module is None or (module in sys.stdlib_module_names and module not in _DISTRIBUTIONS):
        return {}
    suspect = _distribution(module)
    if (renamed := _RENAMED.get(suspect)) and f"required.{renamed}" in facts:
        suspect = renamed
    found = {"suspect": suspect, "required": facts.get(f"required.{suspect}", "")}
    if caller := next((one for one in modules if _distribution(one) != _distribution(module)), None):
        found |= {"caller": _distribution(caller), **({"caller_is_server": "yes"} if caller in _SERVERS else {})}
    if module in _SERVERS:
        return found | {"suspect_is_server": "yes"}
    if installed := facts.get(f"installed.{suspect}"):
        found["installed"] = installed
    if versions := _fitting_versions(installed, found["required"], message):
        found["pip_install"] = f"pip install '{suspect}{versions}'"
    if versions and versions != found["required"]:
        found["pip_guesses"] = "yes"
        if (user := found.get("caller")) and f"installed.{user}" in facts and f"required.{user}" not in facts:
            found["unpinned_caller"] = user
    return found
