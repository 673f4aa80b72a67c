"""Finds a model, and reads its config and the headers of the files that the server would load."""

from __future__ import annotations

import json
import math
import os
import re
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from inferwatch.collectors.models.files import (
    MOST_FILES,
    Files,
    Stored,
    broken,
    first_holder,
    hub,
    refuse_pointer,
    refuse_truncated,
)
from inferwatch.collectors.models.folder import Folder, cached_snapshots
from inferwatch.collectors.models.threads import in_parallel
from inferwatch.core.errors import InputError
from inferwatch.core.preflight.fit.config import Config
from inferwatch.core.preflight.fit.tensors import Tensor
from inferwatch.core.preflight.problem import Foreseen, Remedy

CONFIG = "config.json"
ADAPTER_CONFIG = "adapter_config.json"
LARGEST_JSON_BYTES = 100_000_000  # the limit of the safetensors format for a header
_FIRST_READ_BYTES = 128 << 10  # holds most headers, which saves a request
_OTHER_CONFIGS = ("params.json", "model_index.json")  # Mistral's format, and that of diffusion models
_OTHER_WEIGHTS = (".bin", ".pt", ".pth", ".gguf", ".tensors", ".npz", ".ckpt", ".safetensors")
# By a file's ending: the format, and what serves it.
_EXPORTS = {".onnx": ("ONNX", "Triton or OpenVINO Model Server"), ".engine": ("TensorRT", "TensorRT-LLM")}
SENTENCE_CONFIG = "sentence_bert_config.json"
REPOSITORY = re.compile(r"(?:\w[\w.-]{0,95}/)?\w[\w.-]{0,95}", re.ASCII)
_SHARD = re.compile(r"(.*-)\d{5}-of-(\d{5})\.safetensors")
_ENTRIES = msgspec.json.Decoder(dict[str, msgspec.Raw])
_TENSOR = msgspec.json.Decoder(Tensor)


def locate(
    model: str, revision: str, download_dir: str, directory: Path, environment: Mapping[str, str], network: bool
) -> list[Files]:
    """The places that may hold the model's files, nearest first."""
    path = directory / os.path.expanduser(model)
    if os.path.isdir(path):
        return [Folder(path)]
    if model.endswith(".gguf") or (":" in model and "gguf" in model.lower()):
        raise InputError(f"{model}: for this server fit reads safetensors checkpoints, not GGUF")
    if os.path.exists(path):
        message = f"{path}: is a file; name the folder that holds {CONFIG}"
        if path.suffix in (".safetensors", ".json"):  # another file may be a GGUF
            raise Foreseen("model-missing", message, Remedy(f"Give {path.parent} as the model."))
        raise InputError(message)
    if "://" in model or any("MODELSCOPE" in name or "MODEL_REDIRECT" in name for name in environment):
        raise InputError(f"{model}: fit reads a folder or the Hugging Face hub, and this model is kept elsewhere")
    if not REPOSITORY.fullmatch(model):
        raise Foreseen("model-missing", f"{model}: no such folder, so no {CONFIG}", Remedy("Correct the model's path."))
    weights_cache = directory / os.path.expanduser(download_dir) if download_dir else None
    places: list[Files] = [*cached_snapshots(model, revision, weights_cache, environment)]
    variable = "HF_HUB_OFFLINE" if environment.get("HF_HUB_OFFLINE") else "TRANSFORMERS_OFFLINE"
    if environment.get(variable, "").upper() not in ("1", "ON", "YES", "TRUE"):
        places.append(hub(model, revision, environment, network))
    if not places:
        message = f"{model}: no such folder, no {CONFIG} for it in the cache, and the hub is set to offline"
        online = Remedy(f"Or let the server download it: {variable}=0.", environment={variable: "0"})
        raise Foreseen("model-missing", message, Remedy("Correct the model's name, or HF_HOME."), online)
    return places


def read_config(places: Sequence[Files]) -> tuple[dict[str, Any], str]:
    if found := read_json(places, CONFIG):
        return found
    if other := next((name for name in _OTHER_CONFIGS if places[-1].size(name)), None):
        raise InputError(f"{places[-1].location(CONFIG)}: no such file, and fit does not read {other}")
    if isinstance(folder := places[-1], Folder):
        absence = f"{folder.location(CONFIG)}: no such file"
        if folder.size(ADAPTER_CONFIG):
            remedy = Remedy(f"Serve the base model that {ADAPTER_CONFIG} names, with this folder as its adapter.")
            raise Foreseen("model-missing", f"{absence}: the folder holds a LoRA adapter", remedy)
        if inner := [*folder.path.glob(f"*/{CONFIG}"), *folder.path.glob(f"snapshots/*/{CONFIG}")]:
            raise Foreseen(
                "model-missing", absence, *(Remedy(f"Give {one.parent} as the model.") for one in sorted(inner)[:3])
            )
    raise broken(places[-1], CONFIG, "model-missing", "no such file")


def embedding_length(places: Sequence[Files]) -> int | None:
    """The context that sentence-transformers gives the model. The hub is not asked if the config is here."""
    holder = next((place for place in places if place.size(CONFIG)), places[-1])
    found = read_json([holder], SENTENCE_CONFIG)
    return Config(*found).count("max_seq_length") if found else None


def read_tensors(places: Sequence[Files]) -> tuple[dict[str, Tensor], list[Stored]]:
    """Every tensor, and the files that hold them."""
    names = _weight_files(places)
    if len(names) > MOST_FILES:
        raise InputError(f"{places[-1].location(names[0])}: one of {len(names):,} files; fit reads {MOST_FILES:,}")
    headers = in_parallel(lambda name: read_header(places, name), names)
    files = [file for _, file in headers]
    refuse_truncated(files)
    tensors = {name: tensor for header, _ in headers for name, tensor in header.items()}
    if not tensors:
        raise InputError(f"{places[-1].location(names[0])}: holds no tensors")
    return tensors, files


def _weight_files(places: Sequence[Files]) -> list[str]:
    """One copy of the weights: a repository may hold a second, consolidated one."""
    for place in places:
        listed = place.safetensors_names()
        for stem in ("model", "consolidated"):
            if index := read_json([place], f"{stem}.safetensors.index.json"):
                return _indexed_files(*index)
            if stem == "model" and (own := [n for n in listed if not n.startswith(("consolidated", "adapter_"))]):
                return _with_missing_shards(own)
            if not listed and place.read_start(f"{stem}.safetensors", 8) is not None:
                return [f"{stem}.safetensors"]
        if consolidated := [name for name in listed if name.startswith("consolidated")]:
            return _with_missing_shards(consolidated)
    raise _without_safetensors(places[-1])


def _without_safetensors(place: Files) -> InputError:
    absence = "no such file, and no index of shards"
    if isinstance(place, Folder):
        paths = sorted(place.path.rglob("*"))
        others = [path for path in paths if path.suffix in _OTHER_WEIGHTS]
        if not others:
            return _without_weights(place, paths, absence)
        for path in (path for path in others if path.parent == place.path and path.name.startswith("pytorch_model")):
            start = place.read_start(path.name, 64) or b""
            refuse_pointer(place, path.name, start)
            if start.startswith(b"PK") and not zipfile.is_zipfile(path):  # an archive ends with its table of contents
                return broken(place, path.name, "weights-truncated", "is truncated: its archive has no end")
    return InputError(f"{place.location('model.safetensors')}: {absence} (fit reads safetensors, not .bin or .pt)")


def _without_weights(folder: Folder, paths: Sequence[Path], absence: str) -> InputError:
    export = next((_EXPORTS[path.suffix] for path in paths if path.suffix in _EXPORTS), None)
    if export is None:
        return broken(folder, "model.safetensors", "model-missing", f"{absence}: the folder holds no weights")
    form, server = export
    say = f"Give the model that it was exported from, which has safetensors; or serve this one with {server}."
    return Foreseen("weights-exported", f"{folder.path}: holds its weights only in {form}'s format", Remedy(say))


def _with_missing_shards(names: list[str]) -> list[str]:
    """A shard's name says how many there are, so half a download does not pass for a small model."""
    complete = set(names)
    for stem, total in {found.groups() for name in names if (found := _SHARD.fullmatch(name))}:
        if f"{stem}00000-of-{total}.safetensors" not in complete:
            complete.update(f"{stem}{number:05}-of-{total}.safetensors" for number in range(1, int(total) + 1))
    return sorted(complete)


def _indexed_files(index: dict[str, Any], location: str) -> list[str]:
    weight_map = index.get("weight_map")
    if not isinstance(weight_map, dict) or set(map(type, weight_map.values())) != {str}:
        raise InputError(f"{location}: weight_map should map each tensor to its file")
    names = sorted(set(weight_map.values()))
    for name in names:
        if name.startswith("/") or ".." in name.split("/") or not name.isprintable():
            raise InputError(f"{location}: names a file outside the model, {name[:80]!r}")
    return names


def read_json(places: Sequence[Files], name: str) -> tuple[dict[str, Any], str] | None:
    for place in places:
        data = place.read_start(name, LARGEST_JSON_BYTES)
        if data is not None:
            refuse_pointer(place, name, data)
            try:
                return _parse_json(data), place.location(name)
            except ValueError as error:
                raise broken(place, name, "model-corrupt", str(error)) from None
    return None


def _parse_json(data: bytes) -> dict[str, Any]:
    if not data.strip():
        raise ValueError("the file is empty")
    try:
        value = json.loads(data)  # which knows byte-order marks, and the Infinity in Mamba's configs
    except json.JSONDecodeError as error:
        raise ValueError(f"not valid JSON: {error.msg}: line {error.lineno} column {error.colno}") from None
    except UnicodeDecodeError as error:
        raise ValueError(f"not valid JSON: byte {error.start} is not UTF-8") from None
    except (ValueError, RecursionError):
        raise ValueError("not valid JSON: a number is too long, or the nesting too deep") from None
    if not isinstance(value, dict):
        raise ValueError("should hold a JSON object")
    return value


def read_header(places: Sequence[Files], name: str) -> tuple[dict[str, Tensor], Stored]:
    place, data = first_holder(places, name, _FIRST_READ_BYTES, ", though it is one of the model's shards")
    end = 8 + int.from_bytes(data[:8], "little")
    if end > LARGEST_JSON_BYTES:
        raise broken(place, name, "model-corrupt", "not a safetensors file: its first bytes give no header length")
    if end > len(data) == _FIRST_READ_BYTES:
        data = place.read_start(name, end) or b""
    if end > len(data):
        why = f"is truncated: it ends inside its safetensors header, after {len(data):,} bytes"
        raise broken(place, name, "weights-truncated", why)
    try:
        tensors = _parse_header(data[8:end])
    except ValueError as error:
        raise broken(place, name, "model-corrupt", str(error)) from None
    last = max((tensor.data_offsets[1] for tensor in tensors.values()), default=0)
    return tensors, Stored(name, place, end, end + last)


def _parse_header(data: bytes) -> dict[str, Tensor]:
    tensors = {}
    where = ""
    try:
        for name, entry in _ENTRIES.decode(data).items():
            if name != "__metadata__":
                where = name
                tensor = tensors[name] = _TENSOR.decode(entry)
                start, end = tensor.data_offsets
                if math.prod(tensor.shape) > 8 * (end - start):
                    raise ValueError("its shape is larger than its data")
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise ValueError(f"broken safetensors header{where and ' at '}{where[:100]}: {error}") from None
    return tensors
