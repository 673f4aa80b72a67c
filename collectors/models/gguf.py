"""Finds the GGUF model of a launch of llama-server, and reads the headers of all its parts."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from inferwatch.collectors.models.checkpoint import REPOSITORY
from inferwatch.collectors.models.files import MOST_FILES, Files, Stored, first_holder, hub, refuse_truncated
from inferwatch.collectors.models.folder import Folder, cached_snapshots
from inferwatch.collectors.models.gguf_header import FIRST_READ_BYTES, GgufHeader, read_gguf_header
from inferwatch.collectors.models.threads import in_parallel
from inferwatch.core.errors import InputError
from inferwatch.core.preflight.fit.command import Flags
from inferwatch.core.preflight.fit.llama.model import LlamaModel, describe_gguf
from inferwatch.core.preflight.problem import Foreseen, Remedy

_PART = re.compile(r"(.*)-(\d{5})-of-(\d{5})\.gguf")
_USUAL_QUANTISATIONS = ("Q4_K_M", "Q8_0")


def locate_gguf(
    flags: Flags, directory: Path, environment: Mapping[str, str], network: bool
) -> tuple[list[Files], str]:
    """The places that may hold it, nearest first, and its name there."""
    if flags.word("hf_repo"):
        return _in_repository(flags, environment, network and not flags.switch("offline"))
    if flags.word("model_url") or flags.word("docker_repo") or not flags.word("model"):
        raise InputError("fit needs the model as -m FILE or -hf REPOSITORY")
    path = directory / os.path.expanduser(flags.word("model"))
    if os.path.isdir(path):
        inside = [name for name in Folder(path).gguf_names() if _is_model(name)]
        remedies = [_start_with(os.path.join(flags.word("model"), name)) for name in inside[:1]]
        convert = Remedy("Name a GGUF file; llama.cpp's convert_hf_to_gguf.py makes one of a checkpoint.")
        raise Foreseen("model-missing", f"{path}: is a folder, not a GGUF file", *(remedies or [convert]))
    return [Folder(path.parent)], path.name


def _start_with(path: str) -> Remedy:
    return Remedy(f"Start with --model {path}.", {"--model": path})


def _is_model(name: str) -> bool:
    part = _PART.fullmatch(name)
    return not re.search("mmproj|imatrix", os.path.basename(name)) and (part is None or int(part[2]) == 1)


def _in_repository(flags: Flags, environment: Mapping[str, str], network: bool) -> tuple[list[Files], str]:
    repository, _, tag = flags.word("hf_repo").partition(":")
    if not REPOSITORY.fullmatch(repository):
        raise InputError(f"-hf should be like USER/MODEL or USER/MODEL:Q4_K_M, not {repository[:80]!r}")
    places = [*cached_snapshots(repository, "main", None, environment), hub(repository, "main", environment, network)]
    if named := flags.word("hf_file") or flags.word("model"):
        return places, named
    for place in places:
        names = [name for name in place.gguf_names() if _is_model(name)]
        tags = [tag] if tag else _USUAL_QUANTISATIONS
        matching = [name for one in tags for name in names if re.search(f"{re.escape(one)}[.-]", name, re.IGNORECASE)]
        if matching or (names and not tag):
            return places, (matching or names)[0]
    raise InputError(f"{repository}: holds no GGUF model{f' named after {tag[:40]}' if tag else ''}")


def read_gguf(places: Sequence[Files], name: str) -> tuple[LlamaModel, list[Stored]]:
    def read(part: str, absence: str = ", though it is one of the model's parts") -> GgufHeader:
        place, data = first_holder(places, part, FIRST_READ_BYTES, absence)
        return read_gguf_header(place, part, data)

    first = read(name, absence="")
    headers = [first, *in_parallel(read, _other_parts(first))]
    files = [header.file for header in headers]
    refuse_truncated(files)
    tensors = {tensor: size for header in headers for tensor, size in header.tensors.items()}
    location = first.file.place.location(name)
    if first.values.get("general.type") == "adapter":
        remedy = Remedy("Give its base model with --model, and this file with --lora.")
        raise Foreseen("weights-of-adapter", f"{location}: is an adapter, not a model", remedy)
    if not tensors:
        raise InputError(f"{location}: holds no tensors")
    return describe_gguf(first.values, tensors, first.vocabulary, location), files


def read_gguf_header_at(path: Path) -> GgufHeader:
    """Of an adapter, a projector or a draft model."""
    place, data = first_holder([Folder(path.parent)], path.name, FIRST_READ_BYTES)
    header = read_gguf_header(place, path.name, data)
    refuse_truncated([header.file])
    return header


def _other_parts(first: GgufHeader) -> list[str]:
    count, place = first.values.get("split.count"), first.file.place
    if not isinstance(count, int) or count < 2:
        return []
    location = place.location(first.file.name)
    if count > MOST_FILES:
        raise InputError(f"{location}: one of {count:,} files; fit reads {MOST_FILES:,}")
    named = _PART.fullmatch(first.file.name)
    if named is None or int(named[3]) != count:
        remedy = Remedy(f"Give the parts their names back, which end as in -00001-of-{count:05}.gguf.")
        raise Foreseen("model-missing", f"{location}: is one of {count} parts, and its name does not say so", remedy)
    names = [f"{named[1]}-{number:05}-of-{count:05}.gguf" for number in range(1, count + 1)]
    if first.values.get("split.no"):
        remedies = [_start_with(place.location(names[0]))] if place.is_local else []
        raise Foreseen("model-missing", f"{location}: is not the first of the model's {count} parts", *remedies)
    return names[1:]
