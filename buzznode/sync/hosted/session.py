"""What the parts of one connection to a hosted relay share."""

from contextlib import suppress

from buzznode.community.community import Community
from buzznode.store.keys import Keys
from buzznode.sync.hosted.bridge import Bridge, Identity
from buzznode.sync.hosted.replicas import replica_of


class Session:
    def __init__(self, community: Community, keys: Keys, bridge: Bridge) -> None:
        self.community = community
        self.replica = replica_of(community)
        self.log = community.log
        self.bridge = bridge
        self.owner = Identity(community.owner)
        self.barred: set[str] = set()  # agents that the relay would not let in
        self._keys = keys
        self._agents: dict[str, Identity] = {}

    def identity(self, pubkey: str) -> Identity | None:
        """For the owner, and for those of their agents whose keys are on this node."""
        owner = self.community.owner
        if pubkey == owner.pubkey:
            return self.owner
        if self.community.state.owners.get(pubkey) == owner.pubkey:
            with suppress(KeyError):
                signer = self._keys.signer(pubkey)
                if pubkey not in self._agents:
                    self._agents[pubkey] = Identity(signer, owner.attest(pubkey))
                return self._agents[pubkey]
        return None

    def readers(self) -> dict[str, Identity]:
        """The owner first. An agent reads for itself, since it may be where its owner is not."""
        keys = [self.community.owner.pubkey, *self.community.state.owners]
        return {key: who for key in keys if key not in self.barred and (who := self.identity(key))}

    def channel_readers(self) -> dict[str, Identity]:
        """Who reads each channel that the relay has confirmed. Those that one of us has joined come first."""
        readers = self.readers()
        channels = sorted(self.replica.confirmed.values(), key=lambda c: readers.keys().isdisjoint(c.members))
        return {
            channel.id: reader
            for channel in channels
            if (reader := next((who for key, who in readers.items() if channel.may_read(key)), None))
        }
