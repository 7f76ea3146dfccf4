"""Real tool calls, written as a mock file that replays them."""

import json
from pathlib import Path
from typing import Any

import pydantic_core

from spanjury.masking import mask_values
from spanjury.values import same_json, to_json, well_formed
from spanjury_collector.errors import UserError
from spanjury_collector.files import write_file
from spanjury_evaluator.datasets.mock_files import TOOL_DEFINITIONS, read_entries


class Recording:
    """Adds to the file. A name that is recorded again, in a new session, starts afresh."""

    def __init__(self, file: Path) -> None:
        if file.suffix.lower() != ".json":
            raise UserError("a recording is JSON: name it {stem}.mocks.json", stem=file.stem)
        self._file = file
        self._entries = read_entries(file) if file.exists() else {}
        self._sessions: dict[str, str] = {}

    def define(self, tools: list[dict[str, Any]]) -> None:
        self._entries[TOOL_DEFINITIONS] = tools
        self._save()

    def add(self, name: str, session: str, tool: str, arguments: object, outcome: object) -> None:
        arguments, outcome = mask_values(json.loads(well_formed(to_json([arguments, outcome]))))
        if self._sessions.get(name) != session:
            self._sessions[name] = session
            self._entries[name] = {"tools": {}}
        rules = self._entries[name]["tools"].setdefault(tool, [])
        rule = next((rule for rule in rules if same_json(rule["arguments"], arguments)), None)
        if rule is None:
            rules.append({"arguments": arguments, "exact": True, **outcome})
        else:
            earlier = {key: rule.pop(key) for key in ("response", "error") if key in rule}
            rule.setdefault("sequence", [earlier]).append(outcome)
        self._save()

    def _save(self) -> None:
        """After every call, and whole or not at all: agents often kill their MCP servers."""
        write_file(self._file, pydantic_core.to_json(self._entries, indent=2))
