"""SQL for people: views over the spans, a guard for their queries, and a cookbook."""

from spanjury_collector.sql.cookbook import COOKBOOK, Recipe
from spanjury_collector.sql.query import Table, View, describe, run_sql

__all__ = ["COOKBOOK", "Recipe", "Table", "View", "describe", "run_sql"]
