"""`${env:NAME}` in `spanjury.yaml`, which keeps keys and private addresses out of the file."""

import os
import re
from collections.abc import Mapping

from spanjury_collector.errors import UserError


def with_variables(text: str, setting: str, env: Mapping[str, str] = os.environ) -> str:
    try:
        return re.sub(r"\$\{(?:env:)?(\w+)\}", lambda name: env[name[1]], text)
    except KeyError as error:
        raise UserError(
            "{setting} needs the environment variable {variable}",
            setting=setting,
            variable=error.args[0],
        ) from None
