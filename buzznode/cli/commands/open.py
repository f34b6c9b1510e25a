import click

from buzznode.cli.base import Command, json_option, selected_community, wants_json
from buzznode.cli.browser import show_link
from buzznode.cli.client import call, require_running_node
from buzznode.cli.output import show


@click.command("open", cls=Command)
@click.option("--print", "only_print", is_flag=True, help="Print the link alone, and open nothing.")
@click.option("--sign-out", is_flag=True, help="Sign every browser out instead.")
@json_option
def command(only_print: bool, sign_out: bool) -> None:
    """Open the running node's UI in the browser, with a link that signs it in once."""
    if sign_out:
        call("session.end")
        show({"signed_out": True}, lambda _: "Every browser is signed out.")
        return
    require_running_node()
    path = f"/?community={call('node.status')['community_id']}" if selected_community() else "/"
    link = call("session.link", path=path)
    if only_print or wants_json():
        show({"link": link}, "{link}".format_map)
    else:
        show_link(link, launch=True)
