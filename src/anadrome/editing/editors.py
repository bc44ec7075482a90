"""The built-in editors, by name."""

import inspect
from typing import Any

from anadrome.editing.closure import Closure
from anadrome.editing.edit import Editor
from anadrome.editing.finetune import FineTune, PaperFineTune
from anadrome.editing.locating import AlphaEdit, Memit, Rome
from anadrome.editing.structural import Structural
from anadrome.errors import UserError, unknown

EDITORS: dict[str, type[Editor]] = {
    editor.name: editor for editor in (Closure, Structural, FineTune, PaperFineTune, Rome, Memit, AlphaEdit)
}


def choose_editor(editor: str | Editor, **settings: Any) -> Editor:
    """`settings` that are not None go to an editor chosen by name."""
    given = {name: value for name, value in settings.items() if value is not None}
    if isinstance(editor, str) and editor not in EDITORS:
        raise unknown("editor", editor, EDITORS)
    for name in given:
        takers = [key for key, kind in EDITORS.items() if name in inspect.signature(kind).parameters]
        if editor not in takers:
            raise UserError(f"--{name.replace('_', '-')} is a setting of {', '.join(takers)}. Name one with --editor.")
    return EDITORS[editor](**given) if isinstance(editor, str) else editor
