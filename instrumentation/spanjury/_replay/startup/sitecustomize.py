"""Python runs this as it starts a watched agent's child, which may never import the SDK itself."""

import os
import sys
from contextlib import suppress
from importlib import import_module

with suppress(ValueError):
    sys.path.remove(os.path.dirname(__file__))  # noqa: PTH120 - as it was written in the path
_this = sys.modules.pop(__name__)
with suppress(ImportError):  # the one that this file hides
    import_module(__name__)
sys.modules.setdefault(__name__, _this)

with suppress(ImportError, SyntaxError):  # another environment, or an older Python
    import_module("spanjury._replay.models").watch_as_child()
