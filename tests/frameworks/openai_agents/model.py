from tests.frameworks.bike_shop import script

__all__ = ["script"]
