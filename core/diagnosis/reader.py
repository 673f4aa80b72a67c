"""Reading one log, in chunks cut anywhere, into the story of its last launch."""

from __future__ import annotations

import copy
import re

from inferwatch.core.diagnosis.gate import gate_for
from inferwatch.core.diagnosis.skipping import Skipper, count_line_feeds
from inferwatch.core.diagnosis.story import Story
from inferwatch.core.diagnosis.vocabulary import Sign, vocabulary_of
from inferwatch.core.dialects import DIALECTS
from inferwatch.core.log.parsing import ParsedLine
from inferwatch.core.log.records import before_client_text, read_messages
from inferwatch.core.patterns import search
from inferwatch.core.rules.book import RuleBook
from inferwatch.core.text import inert

MAX_LINE_BYTES = 64 << 10  # of a longer line, the rest is not read
REREAD_LINES = 300  # a server that names itself within these has its first lines read again, in its dialect
FAST_PATH_BYTES = 8 << 10  # a smaller chunk is not worth a search
LONG_LOG_BYTES = 192 << 10  # a shorter log is read in less time than the gate takes to compile

_MESSAGE_END = re.compile(rb"\n|\r+")
_COLOUR = re.compile(rb"\x1b\[[\d;]{0,32}m")


class LogReader:
    def __init__(self, rules: RuleBook, source: str, node: str, kind: str | None = None, fast: bool = True) -> None:
        self._rules = rules
        self._fast = fast
        self.story = Story(rules, vocabulary_of(kind), source, node)
        self.launches = 0
        self.number = 1  # of the line that is being read
        self._fed_bytes = 0
        self._pending = b""
        self._redrawn = 0  # the last line that a carriage return cut
        self._opening: list[tuple[str, int, float | None]] | None = []

    @property
    def has_half_line(self) -> bool:
        """Not counting a progress bar, which `feed` has looked at."""
        return bool(self._pending.strip()) and not self._pending.rstrip().endswith((b"s]", b"it]"))

    @property
    def lines(self) -> int:
        return self.number - (not self._pending and self._redrawn != self.number)

    def feed(self, data: bytes, time: float | None) -> None:
        """`time` is None for a backlog."""
        self._fed_bytes += len(data)
        fast = self._fast and len(data) >= FAST_PATH_BYTES and self._fed_bytes >= LONG_LOG_BYTES
        coloured = fast and b"\x1b" in data  # colour codes can split what shows that a server is serving
        if coloured and not self.story.is_calm:
            data, coloured = _COLOUR.sub(b"", data), False
        skipper = Skipper(data) if fast else None
        start, last_end = 0, max(data.rfind(b"\n"), data.rfind(b"\r"))
        while start <= last_end:
            if skipper and not self._pending and self._opening is None and (self.story.is_calm or not coloured):
                start = self._skip(skipper, data, start)
            if (end := _MESSAGE_END.search(data, start)) is None:
                break
            self._hold(data[start : end.start()])
            start = end.end()
            if end[0] == b"\n":
                self.end_line(time)
                self.number += 1
            elif self._pending:  # a carriage return ends a message, but not a line
                self.end_line(time)
                self._redrawn = self.number
        self._hold(data[start:])
        if self._pending:
            for line in read_messages(self._pending.decode(errors="replace")):
                self.story.peek(line, self.story.vocabulary.signs_in(line.message.strip()))

    def end_line(self, time: float | None) -> None:
        text, self._pending = self._pending.decode(errors="replace"), b""
        self._read(text, self.number, time)

    def finish(self, time: float | None) -> None:
        if self._pending:
            self.end_line(time)
            self.number += 1

    def renumber(self) -> None:
        """After a rotation the story goes on, in a file whose lines count from 1."""
        if self.number > 1:
            self.story.renumber(self.number)
            self.number, self._redrawn, self._opening = 1, 0, None

    def skip(self, lines: int) -> None:
        self._pending = b""
        self.number += lines

    def with_half_line(self, time: float | None) -> Story:
        """The story if the log ended here. The rest of the line may yet come, so this one stays as it is."""
        twin = copy.deepcopy(self)
        twin.end_line(time)
        return twin.story

    def speak(self, kind: str) -> None:
        self.story.vocabulary = vocabulary_of(kind)
        if self._opening:
            lines, self._opening = self._opening, None
            earlier = self.story
            self.story = Story(self._rules, earlier.vocabulary, earlier.source, earlier.node)
            for line in lines:
                self._read(*line)
            self._opening = lines

    def begin_launch(self) -> None:
        earlier = self.story
        earlier.failed_before = None  # or a crash loop would keep every launch in memory
        self.story = Story(self._rules, earlier.vocabulary, earlier.source, earlier.node, relaunched=True)
        self.story.failed_before = earlier if earlier.ledger.failing else None
        self.launches += 1
        self._opening = None

    def _skip(self, skipper: Skipper, data: bytes, start: int) -> int:
        story = self.story
        if not story.can_skip(self.number):
            return start
        resume = skipper.resume(gate_for(self._rules, story.vocabulary, story.is_calm), start)
        if resume > start:
            self.number += count_line_feeds(data, start, resume)
        return resume

    def _hold(self, data: bytes) -> None:
        if (room_bytes := MAX_LINE_BYTES - len(self._pending)) > 0:
            self._pending += data.replace(b"\0", b"")[:room_bytes]

    def _read(self, text: str, number: int, time: float | None) -> None:
        if not text and number == self._redrawn:  # CRLF
            return
        lines = read_messages(text)
        if self.story.progress.phase != "serving" and (kind := self._server_named_in(text, lines)):
            self.speak(kind)
        if self._opening is not None:
            self._opening.append((text, number, time))
            if len(self._opening) >= REREAD_LINES or self.story.progress.phase == "serving":
                self._opening = None
        for line in lines:
            message = line.message.strip()
            signs = self.story.vocabulary.signs_in(message) if message else []
            if signs and (successor := self._successor(signs, text)):
                self.begin_launch()
                self.speak(successor)
                signs = self.story.vocabulary.signs_in(message)
            if self.story.is_over_at(line, signs):
                self.begin_launch()
            self.story.read(line, signs, number, time)

    def _successor(self, signs: list[Sign], text: str) -> str | None:
        """A server of another kind, launched after this one has ended."""
        kind = signs[0].server
        return (
            kind if kind and self.story.is_over and search(DIALECTS[kind].signature, inert(text)) is not None else None
        )

    def _server_named_in(self, text: str, lines: list[ParsedLine]) -> str | None:
        vocabulary = self.story.vocabulary
        if vocabulary.rivals:
            whole = inert(text).replace('\\"', '"')
            for candidate in dict.fromkeys((whole, *(line.message for line in lines))):
                if rival := vocabulary.rival_in(before_client_text(candidate)):
                    return rival.name
        return None
