"""A file's bytes as text, in the encodings that people save files in."""

import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from itertools import islice

import chardet

from spanjury_collector.errors import BadValue
from spanjury_collector.phrases import Phrase, joined

_ENCODINGS = {
    "utf-8": "UTF-8",
    "utf-8-sig": "UTF-8",
    "utf-16": "UTF-16",
    "gb18030": "GBK",
    "big5hkscs": "Big5",
    "cp932": "Shift JIS",
    "cp949": "Korean",
    "cp1252": "Windows-1252",
}
# A word from its first byte beyond ASCII. No encoding of ours has a separator inside a character.
_NOT_ASCII = re.compile(rb"[\x80-\xff][^\t-/:-?]*")
_SAMPLED_WORDS = 20_000
# chardet's confidence is low on any short text, so what tells is its lead over the runner-up.
# `python -m benchmarks.encodings` measures these.
_LEAST_CONFIDENCE, _CLEAR_RATIO, _CLEAR_LEAD = 0.006, 5, 0.17


def decode(data: bytes) -> tuple[str, str]:
    """The text, with its line ends as they are, and the name of its encoding."""
    guesses = chardet.detect_all(
        _sample(data),
        ignore_threshold=True,
        include_encodings=_ENCODINGS,
        no_match_encoding=None,
        compat_names=False,
    )
    best = guesses[0]["confidence"]
    likely = [g["encoding"] for g in guesses if g["encoding"] and _is_close(g["confidence"], best)]
    is_sure = len(likely) == 1 and best >= _LEAST_CONFIDENCE
    encoding = likely[0] if is_sure else "utf-8"
    try:
        return data.decode(encoding), encoding
    except UnicodeError:
        problem = Phrase("the encoding is unclear")
        if likely and not is_sure:
            names = joined(" or ", (_ENCODINGS.get(name, name) for name in likely))
            problem = Phrase("the encoding is unclear, and may be {names}", names=names)
        raise BadValue(
            '{problem}; save it as UTF-8 (in Excel, Save As "CSV UTF-8" or .xlsx)', problem=problem
        ) from None


def _sample(data: bytes) -> bytes:
    """The words that are not plain ASCII, which says nothing and would crowd them out."""
    if data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        return data[:2]  # The mark says it all, and words cut from UTF-16 would be invalid.
    words = islice(_NOT_ASCII.finditer(data), _SAMPLED_WORDS)
    return b"".join(data[max(word.start() - 1, 0) : word.end()] + b" " for word in words)


def _is_close(confidence: float, best: float) -> bool:
    return best <= _CLEAR_RATIO * confidence and best - confidence < _CLEAR_LEAD
