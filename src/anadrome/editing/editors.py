"""The built-in editors, by name."""

from typing import Any

from anadrome.choices import choose
from anadrome.editing.closure import Closure
from anadrome.editing.edit import Editor
from anadrome.editing.finetune import FineTune, PaperFineTune
from anadrome.editing.locating import AlphaEdit, Memit, Rome
from anadrome.editing.structural import Structural

EDITORS: dict[str, type[Editor]] = {
    editor.name: editor for editor in (Closure, Structural, FineTune, PaperFineTune, Rome, Memit, AlphaEdit)
}


def choose_editor(editor: str | Editor, **settings: Any) -> Editor:
    return choose("editor", editor, EDITORS, settings)
