"""Images, sound and PDFs that messages hold in base64."""

import re
from collections.abc import Callable

MAX_FILE_BYTES = 5 << 20
MAX_FILE_CHARACTERS = -(-MAX_FILE_BYTES // 3) * 4
MIN_FILE_CHARACTERS = 1000
# What stands for a larger file. OpenInference writes the same.
LEFT_OUT = "__REDACTED__"

# How PNG, JPEG, GIF, RIFF (WebP and WAV), MP3 and PDF files begin. No credential does.
_FILE = re.compile(
    rf"(?:iVBORw0KGg|/9j/|_9j_|R0lGOD|UklGR|SUQz|JVBERi0)[A-Za-z0-9+/_-]{{{MIN_FILE_CHARACTERS},}}=*"
)
_PLACE = re.compile(r"<file [a-j]+>")
_LETTERS = str.maketrans("0123456789", "abcdefghij")


def around_files(text: str, mask: Callable[[str], str]) -> str:
    """Mask all but the files, in which a pattern would sooner or later match by chance."""
    if len(text) < MIN_FILE_CHARACTERS:
        return mask(text)
    files: dict[str, str] = {}

    def set_aside(found: re.Match[str]) -> str:
        place = f"<file {len(files)}>".translate(_LETTERS)  # the user's patterns may match digits
        files[place] = found[0] if len(found[0]) <= MAX_FILE_CHARACTERS else LEFT_OUT
        return place

    masked = mask(_FILE.sub(set_aside, text))
    return _PLACE.sub(lambda place: files.get(place[0], place[0]), masked) if files else masked
