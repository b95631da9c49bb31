"""The apostrophe that keeps a field of a text file as it is.

It marks text that a spreadsheet would run as a formula, or that would be read as something else.
Text with spaces at its ends or with control characters follows it in JSON.
"""

import json
import re
from collections.abc import Callable

import pandas as pd

_FORMULA = "=+-@$＝＋－＠"
_MARKED = re.compile(rf"""'+["{re.escape(_FORMULA)}]""")


def guarded(text: str, always: bool = False) -> str:
    """Text that stays text, in a spreadsheet and when it is read back."""
    if always or not text or text != text.strip() or not text.isprintable():
        return "'" + json.dumps(text, ensure_ascii=False).replace("\ufeff", "\\ufeff")
    return "'" + text if text[0] in _FORMULA or _MARKED.match(text) else text


def unguarded(text: str) -> str:
    """A field's text without the apostrophe, and the JSON, that `guarded` may have given it."""
    if text.startswith("'\""):
        try:
            return json.loads(text[1:])
        except ValueError:
            return text
    return text[1:] if _MARKED.match(text) else text


def map_text(text: pd.Series, function: Callable[[str], str]) -> pd.Series:
    """Apply a function once to each distinct text. Missing values stay missing."""
    codes, distinct = pd.factorize(text)
    mapped = pd.array([*map(function, distinct)], "str").take(codes, allow_fill=True)
    return pd.Series(mapped, text.index, name=text.name)
