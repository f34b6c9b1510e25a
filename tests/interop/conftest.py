import pytest
from playwright.sync_api import sync_playwright

from tests.support.browser import browser, launch, site  # noqa: F401
from tests.support.mock_model import MockModel


@pytest.fixture
def model():
    """A mock model with no rules yet: add them to `model.rules`."""
    with MockModel() as server:
        yield server


@pytest.fixture(scope="module")
def chromium():
    """For one file at a time, so that other files' tests do not find it among their child processes."""
    with sync_playwright() as playwright, launch(playwright) as launched:
        yield launched
