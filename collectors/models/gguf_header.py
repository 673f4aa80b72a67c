"""The header of one GGUF file, versions 2 and 3.

The gguf package needs numpy, maps the whole file and takes seconds for a vocabulary. This skips the vocabulary, and
reads from the hub too.
"""

from __future__ import annotations

import math
import struct
from typing import NamedTuple

from inferwatch.collectors.models.files import Files, Stored, broken
from inferwatch.core.errors import InputError
from inferwatch.core.preflight.fit.llama.model import MOST_LAYERS, Value
from inferwatch.core.preflight.problem import Foreseen, Remedy

FIRST_READ_BYTES = 256 << 10
LARGEST_HEADER_BYTES = 128 << 20
MOST_KEYS = 10_000
MOST_TENSORS = 100_000
MOST_STRINGS = 4_000_000  # in all of its lists
_LONGEST_KEPT_BYTES = 256
_MOST_KEPT_NUMBERS = 200_000
_MOST_ELEMENTS = 1 << 50
_MOST_DIMENSIONS = 4
_VOCABULARY = "tokenizer.ggml.tokens"
_STRING, _LIST = 8, 9
_NUMBERS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
# By ggml's number of a type: the elements and the bytes of one block.
# fmt: off
_BLOCKS = {
    0: (1, 4), 1: (1, 2), 2: (32, 18), 3: (32, 20), 6: (32, 22), 7: (32, 24), 8: (32, 34), 10: (256, 84),
    11: (256, 110), 12: (256, 144), 13: (256, 176), 14: (256, 210), 16: (256, 66), 17: (256, 74), 18: (256, 98),
    19: (256, 50), 20: (32, 18), 21: (256, 110), 22: (256, 82), 23: (256, 136), 24: (1, 1), 25: (1, 2), 26: (1, 4),
    27: (1, 8), 28: (1, 8), 29: (256, 56), 30: (1, 2), 34: (256, 54), 35: (256, 66), 39: (32, 17), 40: (64, 36),
}
# fmt: on


class GgufHeader(NamedTuple):
    values: dict[str, Value]  # None for a long list or string
    vocabulary: int
    tensors: dict[str, int]  # bytes, by name
    file: Stored


class _Entry(NamedTuple):
    offset: int
    name: str
    size: int | None  # None for a type that is newer than this table, or a fork's


class _Reader:
    def __init__(self, place: Files, name: str, data: bytes) -> None:
        self.place, self.name, self.position = place, name, 0
        self._data, self._asked_bytes = data, FIRST_READ_BYTES
        self._strings_left, self._numbers_left = MOST_STRINGS, _MOST_KEPT_NUMBERS

    def corrupt(self, why: str) -> InputError:
        return broken(self.place, self.name, "model-corrupt", f"not a valid GGUF file: {why}")

    def beyond(self, limit: str) -> InputError:
        return InputError(f"{self.place.location(self.name)}: fit reads a GGUF header of up to {limit}")

    def skip(self, count: int) -> int:
        """Returns where the skipped bytes begin, and makes sure that they have been read."""
        start, self.position = self.position, self.position + count
        size = self.place.size(self.name) if self.position > len(self._data) else None
        if len(self._data) < self.position <= (size or self.position) and len(self._data) == self._asked_bytes:
            if self.position > LARGEST_HEADER_BYTES:
                raise self.beyond(f"{LARGEST_HEADER_BYTES >> 20} MiB")
            self._asked_bytes = min(LARGEST_HEADER_BYTES, max(self.position, 6 * self._asked_bytes))
            self._data = self.place.read_start(self.name, self._asked_bytes) or b""
        if self.position > len(self._data):
            raise broken(self.place, self.name, "weights-truncated", "is truncated: it ends inside its GGUF header")
        return start

    def numbers(self, code: str, count: int = 1) -> tuple[int, ...]:
        start = self.skip(count * struct.calcsize(code))
        return struct.unpack_from(f"<{count}{code}", self._data, start)

    def number(self, code: str) -> int:
        return self.numbers(code)[0]

    def text(self) -> str | None:
        start = self.skip(length := self.number("Q"))
        return self._data[start : self.position].decode(errors="replace") if length <= _LONGEST_KEPT_BYTES else None

    def skip_texts(self, count: int) -> None:
        self._strings_left -= count
        if self._strings_left < 0:
            raise self.beyond(f"{MOST_STRINGS:,} strings")
        length_at = struct.Struct("<Q").unpack_from
        for _ in range(count):  # half a million, in a usual vocabulary
            if self.position + 8 <= len(self._data):
                self.position += 8 + length_at(self._data, self.position)[0]
            else:
                self.skip(self.number("Q"))
        self.skip(0)

    def value(self) -> tuple[Value, int]:
        """With its length, if it is a list."""
        kind = self.number("I")
        if kind == _STRING:
            return self.text(), 0
        if kind != _LIST:
            return self.number(self._code(kind)), 0
        kind, count = self.number("I"), self.number("Q")
        if kind == _STRING:
            self.skip_texts(count)
        elif count > min(MOST_LAYERS, self._numbers_left):
            self.skip(count * struct.calcsize(self._code(kind)))
        else:
            self._numbers_left -= count
            return self.numbers(self._code(kind), count), count
        return None, count

    def entry(self) -> _Entry:
        name, dimensions = self.text(), self.number("I")
        if name is None or dimensions > _MOST_DIMENSIONS:
            raise self.corrupt(f"the tensor before byte {self.position:,} has no usable name or shape")
        elements = math.prod(self.numbers("Q", dimensions))
        if elements > _MOST_ELEMENTS:
            raise self.corrupt(f"the tensor before byte {self.position:,} is larger than any file")
        block, offset = _BLOCKS.get(self.number("I")), self.number("Q")
        return _Entry(offset, name, elements // block[0] * block[1] if block else None)

    def _code(self, kind: int) -> str:
        if kind not in _NUMBERS:
            raise self.corrupt(f"the value before byte {self.position:,} has the unknown type {kind}")
        return _NUMBERS[kind]


def read_gguf_header(place: Files, name: str, data: bytes) -> GgufHeader:
    """`data` is the file's first FIRST_READ_BYTES."""
    reader = _Reader(place, name, data)
    if not b"GGUF".startswith(data[:4]):
        if place.is_local and (data[8:10] == b'{"' or data.startswith(b"PK")):  # safetensors, or PyTorch's archive
            remedy = Remedy(
                "Convert it with llama.cpp's convert_hf_to_gguf.py, or an adapter with convert_lora_to_gguf.py."
            )
            raise Foreseen("model-corrupt", f"{place.location(name)}: is a checkpoint, not a GGUF file", remedy)
        raise reader.corrupt("it does not begin with GGUF")
    _, version = reader.numbers("I", 2)
    if version not in (2, 3):  # a big-endian file gets here too
        raise InputError(f"{place.location(name)}: fit reads little-endian GGUF of versions 2 and 3, not {version}")
    tensor_count, key_count = reader.numbers("Q", 2)
    if tensor_count > MOST_TENSORS or key_count > MOST_KEYS:
        raise reader.beyond(f"{MOST_TENSORS:,} tensors and {MOST_KEYS:,} keys")
    values: dict[str, Value] = {}
    lengths: dict[str, int] = {}
    for _ in range(key_count):
        key = reader.text() or ""
        values[key], lengths[key] = reader.value()
    entries = sorted((reader.entry() for _ in range(tensor_count)), key=lambda entry: entry.offset)
    alignment = values.get("general.alignment", 32)
    if not isinstance(alignment, int) or alignment < 1:
        raise reader.corrupt("its alignment is not a positive number")
    start = reader.position + (-reader.position % alignment if entries else 0)
    tensors = _sizes(entries, max(0, (place.size(name) or 0) - start))
    end = start + max((entry.offset + tensors[entry.name] for entry in entries), default=0)
    return GgufHeader(values, lengths.get(_VOCABULARY, 0), tensors, Stored(name, place, start, end))


def _sizes(entries: list[_Entry], data_bytes: int) -> dict[str, int]:
    """A tensor of an unknown type reaches to the next one."""
    ends = [*(entry.offset for entry in entries[1:]), data_bytes]
    return {
        entry.name: max(0, end - entry.offset) if entry.size is None else entry.size
        for entry, end in zip(entries, ends, strict=False)
    }
