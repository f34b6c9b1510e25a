import sys
from pathlib import Path

import click

from buzznode.cli.arguments import existing_file
from buzznode.cli.asking import ask_secret, given_file_passphrase
from buzznode.cli.base import Command, json_option, selected_home
from buzznode.cli.output import show
from buzznode.errors import BuzzError


@click.command("init", cls=Command)
@click.option("--name", help="What others will see you as. Default: your login name.")
@click.option("--key-file", type=existing_file, help="Use the identity in this file: hex, nsec or ncryptsec.")
@json_option
def command(name: str | None, key_file: Path | None) -> None:
    """Create your identity and a community with a `general` channel."""
    from buzznode.cli import local_node
    from buzznode.custody.keyfile import read_key_file
    from buzznode.custody.signer import Signer
    from buzznode.custody.unlock import PassphraseNeeded, WrongPassphrase
    from buzznode.custody.vault import Vault
    from buzznode.node import Setup, open_node
    from buzznode.nostr.nip19 import npub

    home = selected_home()
    taken = BuzzError(
        f"{home.path} already holds a node; for a second one, choose another folder with --home"
    )
    if home.address():
        raise taken
    try:
        owner = read_key_file(key_file, given_file_passphrase()) if key_file else Signer()
    except (PassphraseNeeded, WrongPassphrase):
        if key_file is None or not sys.stdin.isatty():
            raise
        owner = read_key_file(key_file, ask_secret(f"Passphrase of {key_file.name}"))

    async def unlock(header: bytes | None) -> Vault:
        if header is not None:
            raise taken
        return await local_node.unlock_in_terminal(None)

    async def create() -> str:
        async with open_node(
            home, unlock, Setup((name or "").strip() or local_node.default_name(), owner)
        ) as node:
            return node.keys.vault.protection

    protection = local_node.run_to_end(home, create)
    show(
        {"home": str(home.path), "owner": owner.pubkey, "npub": npub(owner.pubkey), "protection": protection},
        "Created a node in {home}, with its keys under the {protection}.\nYou are {npub}".format_map,
    )
