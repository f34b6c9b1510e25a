from tests.support.attention import clock, rig  # noqa: F401
from tests.support.github import github  # noqa: F401
