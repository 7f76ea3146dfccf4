"""Bring the catalogue in line with the code, and compile it: `make translations`.

New phrases are added with no translation. Fill them in, and run it again.
"""

import ast
from io import BytesIO
from pathlib import Path

from babel.messages import Catalog
from babel.messages.extract import extract_from_dir
from babel.messages.mofile import write_mo
from babel.messages.pofile import read_po, write_po

ROOT = Path(__file__).parent.parent
SOURCE = ROOT / "collector/spanjury_collector/locale/zh/LC_MESSAGES/spanjury.po"
COMPILED = SOURCE.with_suffix(".mo")

PACKAGES = ("collector", "evaluator", "dashboards", "cli")
TEMPLATES = [("**.html", "jinja2"), ("**.jinja", "jinja2")]
# The functions that take a phrase's template, and as which argument. So does every PhrasedError.
KEYWORDS = dict.fromkeys(["Phrase", "_", "joined", "passed", "unscored", "not_applicable"], 0)
KEYWORDS["failed"] = 1


def template_arguments():
    """Each expression that the Python code gives as a template, with its file."""
    files = [file for package in PACKAGES for file in (ROOT / package).rglob("*.py")]
    nodes = [(file, node) for file in files for node in ast.walk(ast.parse(file.read_bytes()))]
    classes = [node for _, node in nodes if isinstance(node, ast.ClassDef)]
    errors = {"PhrasedError"}
    while more := {c.name for c in classes if errors & {*map(ast.unparse, c.bases)}} - errors:
        errors |= more
    places = KEYWORDS | dict.fromkeys(errors, 0)
    for file, node in nodes:
        place = places.get(getattr(node.func, "id", "")) if isinstance(node, ast.Call) else None
        if place is not None and len(node.args) > place:
            yield from ((file, each) for each in _branches(node.args[place]))


def _branches(node):
    return [*_branches(node.body), *_branches(node.orelse)] if type(node) is ast.IfExp else [node]


def phrases_in_code():
    found = {node.value for _, node in template_arguments() if isinstance(node, ast.Constant)}
    options = {pattern: {"silent": "false"} for pattern, _ in TEMPLATES}
    for package in PACKAGES:
        found |= {
            message for _, _, message, *_ in extract_from_dir(ROOT / package, TEMPLATES, options)
        }
    return found - {""}


def read():
    with SOURCE.open("rb") as file:
        return read_po(file)


def compiled(catalogue):
    write_mo(data := BytesIO(), catalogue)
    return data.getvalue()


def update(translations):
    old = read()
    dates = {"creation_date": old.creation_date, "revision_date": old.revision_date}
    new = Catalog("zh", project="Spanjury", header_comment="", fuzzy=False, **dates)
    for phrase in phrases_in_code():
        new.add(phrase, translations.get(phrase, "")).flags.clear()
    with SOURCE.open("wb") as file:
        write_po(file, new, width=None, sort_output=True)
    COMPILED.write_bytes(compiled(read()))
    return [message.id for message in new if message.id and not message.string]


if __name__ == "__main__":
    for phrase in update({message.id: message.string for message in read()}):
        print(f"Not translated: {phrase}")
