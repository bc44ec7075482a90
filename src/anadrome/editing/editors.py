"""The built-in editors, by name."""

from typing import Any

from anadrome.editing.edit import Editor
from anadrome.editing.finetune import FineTune, PaperFineTune
from anadrome.errors import unknown

EDITORS: dict[str, type[Editor]] = {editor.name: editor for editor in (FineTune, PaperFineTune)}


def choose_editor(editor: str | Editor, **settings: Any) -> Editor:
    """`settings` that are not None go to an editor chosen by name."""
    if not isinstance(editor, str):
        return editor
    if editor not in EDITORS:
        raise unknown("editor", editor, EDITORS)
    return EDITORS[editor](**{name: value for name, value in settings.items() if value is not None})
