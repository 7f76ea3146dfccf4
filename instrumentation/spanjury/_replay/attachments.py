"""The files and images that go with a case's message."""

import base64
import mimetypes
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urlsplit

from spanjury._replay.wire import SetupError

MAX_INLINE_BYTES = 20 << 20


class Attachment(str):
    """An absolute path or a URL, which also gives itself in the forms that models take."""

    @property
    def name(self) -> str:
        if self.startswith("data:"):
            return f"attachment{mimetypes.guess_extension(self.mime_type) or ''}"
        return PurePosixPath(self if self._is_file else urlsplit(self).path).name

    @property
    def mime_type(self) -> str:
        named = self if self.startswith("data:") else self.name
        return mimetypes.guess_type(named)[0] or "application/octet-stream"

    @property
    def url(self) -> str:
        """A file as a `data:` URL, and a URL as it is."""
        if not self._is_file:
            return str(self)
        try:
            if Path(self).stat().st_size > MAX_INLINE_BYTES:
                raise SetupError(f"the attachment {self} is over {MAX_INLINE_BYTES >> 20} MiB")
            data = base64.b64encode(Path(self).read_bytes()).decode()
        except OSError as error:
            raise SetupError(f"cannot read the attachment {self}: {error.strerror}") from None
        return f"data:{self.mime_type};base64,{data}"

    @property
    def part(self) -> dict[str, Any]:
        """A part of a message's content in OpenAI's chat API. LangChain takes these too."""
        # An image's address often has no extension, and the API takes no other file by address.
        if self.mime_type.startswith("image/") or self.startswith("http"):
            return {"type": "image_url", "image_url": {"url": self.url}}
        return {"type": "file", "file": {"filename": self.name, "file_data": self.url}}

    @property
    def _is_file(self) -> bool:
        return self.startswith("/")
