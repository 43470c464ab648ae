"""Finding a font for names in any script, so that pictures never show empty boxes for them."""

import importlib.util
from functools import cache
from pathlib import Path

from icedet.core.terminal import note


@cache
def default_font() -> Path:
    """Return matplotlib's own DejaVu Sans, without the cost of importing matplotlib."""
    spec = importlib.util.find_spec("matplotlib")
    return Path(str(spec and spec.origin)).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf"


@cache
def legible(name: str) -> tuple[str, Path]:
    """Return the text to draw for a name, on one line, and a font file that has its characters.

    If no installed font has them, they are spelt as escapes and the user is told.
    """
    text = " ".join(name.split())
    if text.isascii():
        return text, default_font()
    from matplotlib.ft2font import FT2Font

    for path in _installed_fonts():
        try:
            font = FT2Font(str(path))
        except (OSError, RuntimeError):  # matplotlib's list outlives uninstalled fonts.
            continue
        if all(font.get_char_index(ord(character)) for character in text):
            return text, path
    escaped = text.encode("ascii", "backslashreplace").decode()
    note(f"No installed font can draw {text!r}, so pictures show {escaped}. Install Noto Sans.")
    return escaped, default_font()


def _installed_fonts() -> list[Path]:
    """List the default font, then upright sans-serif ones, then the rest."""
    from matplotlib.font_manager import fontManager

    entries = sorted(
        # "Last Resort" has a placeholder for every character.
        (entry for entry in fontManager.ttflist if "Last Resort" not in entry.name),
        key=lambda e: (e.style != "normal", e.weight != 400, "Sans" not in e.name, e.fname),
    )
    return list(dict.fromkeys([default_font(), *(Path(entry.fname) for entry in entries)]))
