"""The roster, as its owner and as an admin change it."""

import pytest
from playwright.sync_api import expect

from buzznode.custody.signer import Signer
from buzznode.nostr.nip19 import npub
from tests.support.management_scene import press
from tests.support.ui_scene import add_person

pytestmark = pytest.mark.slow


def test_the_owner_adds_promotes_archives_and_removes_members(site, browser):
    mira, newcomer = site.run(add_person, site.local, "Mira"), Signer().pubkey
    page = browser.sign_in(site, "/members")
    dialog, pane, row = (
        page.locator("dialog"),
        page.locator("#pane"),
        page.locator(".member", has_text="Mira"),
    )
    press(page, "Add a member")
    dialog.get_by_label("Their public key").fill("npub1cutshort")
    press(dialog, "Add")
    expect(dialog.get_by_role("alert")).to_contain_text("npub1cutshort")
    dialog.get_by_label("Their public key").fill(npub(newcomer))
    dialog.get_by_label("Role").select_option("admin")
    press(dialog, "Add")
    expect(page.locator(f".member[data-key='{newcomer}']")).to_contain_text("Admin")

    row.click()
    for role in ("admin", "member"):
        press(pane, f"Make {role}")
        expect(row).to_contain_text(role.capitalize())
        assert site.community.state.roster[mira.pubkey] == role
    press(pane, "Archive")
    expect(row.locator(".pill")).to_have_text("Archived")
    assert mira.pubkey in site.community.state.archived
    press(pane, "Unarchive")
    expect(row.locator(".pill")).to_have_count(0)
    press(pane, "Remove")
    press(dialog, "Remove")
    expect(row).to_have_count(0)
    assert site.community.state.roster.keys() == {site.owner.pubkey, newcomer}


def test_an_admin_is_offered_only_what_their_rank_allows_and_can_leave(site, other, browser):
    mira = site.run(add_person, site.local, "Mira")
    site.call("member.add", member=other.owner.pubkey, role="admin")
    other.call("peer.add", url=site.call("peer.invite")["link"])
    other.call("sync.once")
    page = browser.sign_in(other, f"/members?community={site.community.id}")
    offered = page.locator("#pane .entries button")
    for member, name, buttons in (
        (mira.pubkey, "Mira", ["Archive", "Remove"]),
        (site.owner.pubkey, "Owner", []),
        (other.owner.pubkey, "Admin", ["Leave"]),
    ):
        page.locator(f".member[data-key='{member}']").click()
        expect(page.locator("#pane")).to_contain_text(name)
        expect(offered).to_have_text(buttons)
    press(page, "Leave")
    press(page.locator("dialog"), "Leave")
    expect(offered).to_have_count(0)
    assert other.owner.pubkey not in other.run(other.services.communities.get, site.community.id).state.roster


def test_a_button_that_has_become_another_works_while_the_page_still_refreshes(site, browser):
    mira = site.run(add_person, site.local, "Mira")
    page = browser.sign_in(site, f"/members?pane=/people/{mira.pubkey}")
    page.route("**/sidebar*", lambda route: None)
    for role in ("admin", "member"):
        press(page.locator("#pane"), f"Make {role}")
        expect(page.locator(".member", has_text="Mira")).to_contain_text(role.capitalize())
