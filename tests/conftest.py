from tests.support.node import node, node_process  # noqa: F401
