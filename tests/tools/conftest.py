from tests.support.tools import quill  # noqa: F401
