"""The views that people query."""


def views() -> dict[str, str]:
    """Each view's SELECT, in the order that they depend on one another."""
    return {}
