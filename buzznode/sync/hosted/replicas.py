"""Telling a hosted community from the others."""

from buzznode.community.community import Community
from buzznode.community.replica.control import ReplicaControl
from buzznode.errors import BuzzError


def replica_of(community: Community) -> ReplicaControl:
    if community.replica is None:
        raise BuzzError(
            f"{community.name} is not a hosted community", in_terminal="choose one with --community"
        )
    return community.replica
