from playwright.sync_api import expect

from tests.support.browser import serious_violations
from tests.support.github import URL, github  # noqa: F401


def test_axe_finds_nothing_serious_in_a_pull_request(github, site, browser):  # noqa: F811
    github.pull.fill()
    github.open(URL + "1")["state"] = "MERGED"
    site.send(f"{URL} {URL}1 {URL}2")
    page = browser.sign_in(site)
    page.locator(".pull.card").first.click()
    expect(page.locator("#pane")).to_contain_text("3 files changed")
    expect(page.locator(".pill.merged")).to_be_visible()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        assert serious_violations(page) == []
