"""A full-screen picker of sessions: type to search, see a preview, and press Enter.

prompt_toolkit is slow to import, so load this module only to open the picker.
"""

import os
import re

from prompt_toolkit import Application
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.data_structures import Point
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.layout import (
    BufferControl,
    Dimension,
    FormattedTextControl,
    HSplit,
    Layout,
    Window,
)
from prompt_toolkit.layout.processors import BeforeInput
from prompt_toolkit.output import ColorDepth

from agent_memory.app.session_choices import Choice, SessionChoices
from agent_memory.core.text import one_line
from agent_memory.core.times import local_time
from agent_memory.recall.recap import SessionRecap
from agent_memory.recall.recap_render import session_lines
from pipeline.projects import project_name

_MOVES = {"up": -1, "c-p": -1, "down": 1, "c-n": 1, "pageup": -10, "pagedown": 10}
_COLUMN_CHARS = 20  # at most, for an agent or a project
_REQUEST_CHARS = 140
_ESCAPE_SECONDS = 0.05  # how long Esc waits to see whether it starts an arrow key's sequence


def pick(choices: SessionChoices, verb: str) -> Choice | None:
    """Have the person choose a session to `verb`. Returns None if they cancel."""
    return _Picker(choices, verb).application().run()


class _Picker:
    """The state of the screen. It searches when it draws, so keys typed ahead cost one search."""

    def __init__(self, choices: SessionChoices, verb: str) -> None:
        self._choices = choices
        self._verb = verb
        self._query = Buffer(multiline=False)
        self._searched: str | None = None
        self._found: list[Choice] = []
        self._place = 0
        self._previews: dict[str, StyleAndTextTuples] = {}

    def application(self) -> Application[Choice | None]:
        prompt = BeforeInput("Search: ", style="bold")
        rows = FormattedTextControl(self._rows, get_cursor_position=lambda: Point(0, self._place))
        screen = [
            Window(BufferControl(self._query, input_processors=[prompt]), height=1),
            Window(rows, height=Dimension(min=1, preferred=0)),
            Window(FormattedTextControl(self._status), height=1, style="reverse"),
            Window(
                FormattedTextControl(self._preview),
                height=Dimension(preferred=0),
                wrap_lines=True,
            ),
        ]
        application: Application[Choice | None] = Application(
            layout=Layout(HSplit(screen)),
            key_bindings=self._keys(),
            full_screen=True,
            color_depth=ColorDepth.MONOCHROME if os.environ.get("NO_COLOR") else None,
        )
        application.ttimeoutlen = _ESCAPE_SECONDS
        return application

    def _keys(self) -> KeyBindings:
        keys = KeyBindings()

        def move(event: KeyPressEvent) -> None:
            last = len(self._matches()) - 1
            step = _MOVES[event.key_sequence[0].key]
            self._place = max(0, min(last, self._place + step))

        def choose(event: KeyPressEvent) -> None:
            if choice := self._selected():
                event.app.exit(result=choice)

        for key in _MOVES:
            keys.add(key)(move)
        keys.add("enter")(choose)
        for key in ("escape", "c-c", "c-d"):
            keys.add(key, eager=True)(lambda event: event.app.exit(result=None))
        return keys

    def _matches(self) -> list[Choice]:
        if self._searched != self._query.text:
            self._searched = self._query.text
            self._found = self._choices.matching(self._searched)
            self._place = 0
        return self._found

    def _selected(self) -> Choice | None:
        matches = self._matches()
        return matches[self._place] if matches else None

    def _rows(self) -> StyleAndTextTuples:
        matches = self._matches()
        agents = _column([choice.session.agent for choice in matches])
        projects = _column([project_name(choice.session.project or "-") for choice in matches])
        fragments: StyleAndTextTuples = []
        for place, choice in enumerate(matches):
            is_selected = place == self._place
            fragments += [
                ("bold ansiyellow", "> " if is_selected else "  "),
                ("", local_time(choice.session.updated_at) + "  "),
                ("ansimagenta", agents[place]),
                ("ansigreen", projects[place]),
                ("bold" if is_selected else "", one_line(choice.title) + "\n"),
            ]
        return fragments

    def _status(self) -> str:
        matches = self._matches()
        place = f"{self._place + 1} of {len(matches)}" if matches else "No matches"
        return f" {place} · ↑ ↓ to move · Enter to {self._verb} · Esc to cancel"

    def _preview(self) -> StyleAndTextTuples:
        choice = self._selected()
        if choice is None:
            return []
        session = choice.session
        if session.name not in self._previews:
            self._previews[session.name] = _recap_lines(self._choices.preview(choice))
        facts = one_line(" · ".join(filter(None, (session.name, session.branch, session.cwd))))
        heading = ("ansicyan", f"{facts}\n")
        return [heading, *_highlighted_match(choice), *self._previews[session.name]]


def _column(cells: list[str]) -> list[str]:
    """Return the cells as one line each, of equal width and with a gap after them."""
    cells = [one_line(cell)[:_COLUMN_CHARS] for cell in cells]
    width = max(map(len, cells), default=0)
    return [cell.ljust(width + 2) for cell in cells]


def _highlighted_match(choice: Choice) -> StyleAndTextTuples:
    if choice.hit is None:
        return []
    text = one_line(choice.hit.quotation)
    fragments: StyleAndTextTuples = [("bold", "found: ")]
    position = 0
    for match in re.finditer(choice.hit.source.pattern or "(?!)", text):
        fragments += [("", text[position : match.start()]), ("bold ansiyellow", match[0])]
        position = match.end()
    return [*fragments, ("", text[position:] + "\n")]


def _recap_lines(recap: SessionRecap | None) -> StyleAndTextTuples:
    fragments: StyleAndTextTuples = []
    for label, _, text in session_lines(recap) if recap else []:
        line = one_line(text)
        if label == "asked" and len(line) > _REQUEST_CHARS:  # so that the outcome is on the screen
            line = line[:_REQUEST_CHARS] + "…"
        fragments += [("bold", f"{label}: "), ("", f"{line}\n")]
    return fragments
