import sys
from pathlib import Path

import click

from buzznode.cli.base import Command, json_option, selected_home, show
from buzznode.errors import BuzzError


@click.command("init", cls=Command)
@click.option("--name", help="What others will see you as. Default: your login name.")
@click.option(
    "--key-file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Use the identity in this file: hex, nsec or ncryptsec.",
)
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
    try:
        owner = read_key_file(key_file, local_node.given_passphrase()) if key_file else Signer()
    except (PassphraseNeeded, WrongPassphrase):
        if key_file is None or not sys.stdin.isatty():
            raise
        owner = read_key_file(
            key_file, local_node.ask_passphrase(f"Passphrase of {key_file.name}", new=False)
        )

    async def unlock(header: bytes | None) -> Vault:
        if header is not None:
            raise BuzzError(f"{home.path} already holds a node; choose another folder with --home")
        return await local_node.unlock_in_terminal(None)

    async def create() -> str:
        async with open_node(
            home, unlock, Setup((name or "").strip() or local_node.default_name(), owner)
        ) as node:
            return node.keys.vault.protection

    protection = local_node.run_until_signalled(home, create)
    if protection is None:
        raise click.Abort
    show(
        {"home": str(home.path), "owner": owner.pubkey, "npub": npub(owner.pubkey), "protection": protection},
        "Created a node in {home}, with its keys under the {protection}.\nYou are {npub}".format_map,
    )
