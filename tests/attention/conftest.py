from tests.support.attention import clock, rig  # noqa: F401
