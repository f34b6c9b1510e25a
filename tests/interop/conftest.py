import pytest

from tests.support.mock_model import MockModel


@pytest.fixture
def model():
    """A mock model with no rules yet: add them to `model.rules`."""
    with MockModel() as server:
        yield server
