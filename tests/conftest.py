import os

from tests.support.node import NO_GH, node, node_process  # noqa: F401

os.environ["PATH"] = f"{NO_GH}{os.pathsep}{os.environ['PATH']}"
