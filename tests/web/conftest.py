from tests.support.browser import browser, chromium, site  # noqa: F401
