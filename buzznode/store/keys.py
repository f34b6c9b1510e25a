"""The identities and secrets that the node holds, kept in its database under the vault."""

from buzznode.custody.signer import Signer
from buzznode.custody.vault import Vault
from buzznode.store.database import Connection, Database, fetch


class Keys:
    def __init__(self, db: Database, vault: Vault) -> None:
        self.vault = vault
        self._db = db
        self._signers: dict[str, Signer] = {}

    def signer(self, pubkey: str) -> Signer:
        """Raises `KeyError` for an identity that this node does not hold."""
        if pubkey not in self._signers:
            wrapped = self._db.value("SELECT wrapped FROM keys WHERE pubkey = ?", pubkey)
            if wrapped is None:
                raise KeyError(pubkey)
            self._signers[pubkey] = self.vault.unwrap(wrapped)
        return self._signers[pubkey]

    def put(self, db: Connection, signer: Signer) -> None:
        db.execute("INSERT OR IGNORE INTO keys VALUES (?, ?)", (signer.pubkey, self.vault.wrap(signer)))

    def erase(self, db: Connection, pubkey: str) -> None:
        db.execute("DELETE FROM keys WHERE pubkey = ?", (pubkey,))
        self._signers.pop(pubkey, None)

    def move_to(self, vault: Vault, db: Connection) -> None:
        """Put every key and secret under another vault."""
        for pubkey, wrapped in fetch(db, "SELECT pubkey, wrapped FROM keys"):
            moved = vault.wrap(self.vault.unwrap(wrapped))
            db.execute("UPDATE keys SET wrapped = ? WHERE pubkey = ?", (moved, pubkey))
        for name, sealed in fetch(db, "SELECT name, sealed FROM secrets"):
            moved = vault.seal(self.vault.unseal(sealed))
            db.execute("UPDATE secrets SET sealed = ? WHERE name = ?", (moved, name))

    def secret(self, name: str) -> str | None:
        sealed = self._db.value("SELECT sealed FROM secrets WHERE name = ?", name)
        return None if sealed is None else self.vault.unseal(sealed)

    def put_secret(self, db: Connection, name: str, text: str) -> None:
        """Empty text removes the secret."""
        if text:
            db.execute("INSERT OR REPLACE INTO secrets VALUES (?, ?)", (name, self.vault.seal(text)))
        else:
            db.execute("DELETE FROM secrets WHERE name = ?", (name,))
