"""No node that a test starts finds the real gh."""

import shutil

from tests.support.node import NO_GH


def test_the_gh_on_path_is_the_one_that_refuses(node_process):
    assert shutil.which("gh") == shutil.which("gh", path=node_process.env["PATH"]) == str(NO_GH / "gh")
