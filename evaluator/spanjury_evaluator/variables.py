"""`${env:NAME}` in `spanjury.yaml`, which keeps keys and private addresses out of the file."""

import os
import re

from spanjury_collector.errors import UserError


def with_variables(text: str, setting: str) -> str:
    try:
        return re.sub(r"\$\{(?:env:)?(\w+)\}", lambda name: os.environ[name[1]], text)
    except KeyError as error:
        raise UserError(f"{setting} needs the environment variable {error.args[0]}") from None
