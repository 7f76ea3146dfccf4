"""A gate's result for a CI system: JUnit XML, and Markdown for a pull request."""

from collections.abc import Iterator
from xml.etree import ElementTree

from spanjury_evaluator.analysis.compare import Comparison
from spanjury_evaluator.analysis.gate import GateResult
from spanjury_evaluator.domain.text import clip
from spanjury_evaluator.present.comparison import view_of
from spanjury_evaluator.present.literal import markdown_code, markdown_table, printable

# GitHub refuses a comment of more than 65,536 characters.
MOST_LISTED = 10


def junit(result: GateResult) -> str:
    """One test for each check, so that the file is red exactly when the gate is."""
    totals = {"tests": str(len(result.checks)), "failures": str(len(result.failures))}
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals, name="spanjury", errors="0")
    flips = "\n".join(_about_flips(result.comparison)) if result.comparison else ""
    culprits = printable(flips or "\n".join(result.culprits))
    for check in result.checks:
        name, message = printable(check.name), printable(check.message)
        case = ElementTree.SubElement(suite, "testcase", classname=f"gate.{check.kind}", name=name)
        if check.passed:
            ElementTree.SubElement(case, "system-out").text = message
        else:
            failure = ElementTree.SubElement(case, "failure", message=message)
            about_cases = check.name.endswith(("pass_rate", "newly_failing"))
            failure.text = culprits if about_cases and culprits else message
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _about_flips(comparison: Comparison) -> Iterator[str]:
    yield from (str(caveat) for caveat in view_of(comparison).caveats)
    for module, flips in comparison.newly_failing.items():
        yield from (f"{flip.id} [{module}] {flip.explanation}" for flip in flips)


def markdown(result: GateResult) -> str:
    blocks = [f"## Spanjury gate: {result.verdict}"]
    rows = [
        ("pass" if c.passed else "**FAIL**", markdown_code(c.name), markdown_code(c.message))
        for c in sorted(result.worth_showing, key=lambda check: check.passed)
    ]
    blocks.append(markdown_table(("Result", "Check", "Finding"), rows))
    if result.comparison:
        blocks += _comparison(result.comparison)
    elif result.causes:
        blocks.append("\n".join(f"- {markdown_code(clip(line, 300))}" for line in result.culprits))
    return "\n\n".join(blocks) + "\n"


def _comparison(comparison: Comparison) -> Iterator[str]:
    new, base = markdown_code(comparison.new_id), markdown_code(comparison.base_id)
    view = view_of(comparison)
    yield f"Run {new} against {base}: {view.counts}."
    if view.caveats:
        yield "\n".join(f"- {markdown_code(str(caveat))}" for caveat in view.caveats)
    table = view.table
    cells = [
        (markdown_code(row.name), *(str(c).replace("$", "\\$") for c in (*row.cells, row.note)))
        for row in table.rows
    ]
    yield "<details><summary>Every metric</summary>"
    yield markdown_table([*map(str, table.head)], cells)
    yield "</details>"
    flipped = {"Newly failing": comparison.newly_failing, "Newly fixed": comparison.newly_fixed}
    for title, by_module in flipped.items():
        for module, flips in by_module.items():
            yield f"### {title}: {markdown_code(module)} ({len(flips)})"
            lines = [
                f"- {markdown_code(clip(flip.id, 80))} {markdown_code(clip(flip.explanation, 500))}"
                for flip in flips[:MOST_LISTED]
            ]
            rest = len(flips) - len(lines)
            yield "\n".join([*lines, f"- and {rest} more"] if rest else lines)
