from tests.support.browser import browser, chromium, site  # noqa: F401
from tests.support.management_scene import other  # noqa: F401
