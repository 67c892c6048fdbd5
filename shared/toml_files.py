"""Reading the TOML files that users write."""

import re
import tomllib
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from orbayes.shared.errors import OrbayesError
from orbayes.shared.files import read_at_most

MAX_TOML_BYTES = 2**20
MAX_KEY_PARTS = 16
_KEY_PART = r"""\.[ \t]*(?:[\w-]+|"(?:\\.|[^"\\\n])*"|'[^'\n]*')[ \t]*"""  # with the dot before it


def read_toml(path: Path, kind: str) -> dict[str, Any]:
    """The tables of a TOML file in UTF-8. `kind` is what messages call it, such as ``"recipe"``."""
    name = f"The {kind} {path}"
    try:
        text = read_at_most(path, MAX_TOML_BYTES, kind).decode("utf-8-sig")
        _check_key_parts(text, name)
        return tomllib.loads(text)
    except UnicodeDecodeError as error:
        raise OrbayesError(f"{name} is not UTF-8 text, which TOML must be. Save it as UTF-8.") from error
    except RecursionError as error:
        raise OrbayesError(
            f"{name} is not valid TOML: it nests brackets too deeply. Check the path."
        ) from error
    except ValueError as error:
        raise OrbayesError(
            f"{name} is not valid TOML: {str(error)[:200]}. "
            'Mend that line; text and units go in quotes, as in "4MiB", and paths take forward slashes.'
        ) from error


def _check_key_parts(text: str, name: str) -> None:
    """tomllib takes time and memory in the square of a dotted key's length."""
    if key := re.search(f"(?:{_KEY_PART}){{{MAX_KEY_PARTS},}}", text):
        parts, line = len(re.findall(_KEY_PART, key[0])) + 1, text.count("\n", 0, key.start()) + 1
        raise OrbayesError(
            f"{name} has a key of {parts:,} dotted parts in line {line}, and the limit is "
            f"{MAX_KEY_PARTS}. Mend that line; text goes in quotes."
        )


def choices_near(word: str, known: Iterable[str]) -> str:
    """The end of a message about a word that is not among those known."""
    known = list(known)
    nearest = get_close_matches(word.lower(), known, n=1)
    return f"Did you mean {nearest[0]}?" if nearest else f"Choose from {', '.join(known)}."
