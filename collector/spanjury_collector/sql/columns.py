"""The role and module that a span itself states, as the `spans` view shows them."""

from collections.abc import Iterable, Mapping

from spanjury.attributes import MODULE, Module
from spanjury_collector.sql import keys


def quoted(values: Iterable[str]) -> str:
    """Our own names as a list of SQL literals."""
    return ", ".join(f"'{value}'" for value in values)


def _translate(value: str, table: Mapping[str, str] | Mapping[keys.Role, Module]) -> str:
    return f"transform({value}, [{quoted(table)}], [{quoted(table.values())}], '')"


def first_filled(expressions: Iterable[str]) -> str:
    return "coalesce(" + "".join(f"nullIf({each}, ''), " for each in expressions) + "'')"


def derived_columns() -> dict[str, tuple[str, str]]:
    """Each column's type and expression. Schema 1 stored them with every span."""
    stated = f"SpanAttributes['{MODULE}']"
    by_name = "".join(
        f"position(SpanName, '{part}') > 0, '{role or ''}', " for part, role in keys.NAMED_ROLES
    )
    by_key = [_translate(f"SpanAttributes['{key}']", roles) for key, roles in keys.ROLES.items()]
    by_module = _translate(stated, {str(m): str(role) for m, role in keys.MODULE_ROLES.items()})
    implied = _translate("toString(Role)", keys.ROLE_MODULES)
    text = "LowCardinality(String)"
    return {
        "TraceKey": ("UInt64", "cityHash64(TraceId)"),
        "Role": (text, f"multiIf({by_name}{first_filled([*by_key, by_module])})"),
        "Module": (text, f"if({stated} IN ({quoted(Module)}), {stated}, {implied})"),
    }
