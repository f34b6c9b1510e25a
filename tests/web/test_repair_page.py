import pytest
from playwright.sync_api import expect


@pytest.mark.slow
def test_a_damaged_default_leads_to_the_button_that_mends_it(site, browser):
    site.send("kept")
    site.call("community.create", name="Work")
    file = site.community.log.db.path
    site.stop()
    file.write_bytes(bytes(100) + file.read_bytes()[100:])
    page = browser.sign_in(site.start())

    expect(page.locator("#main [role=alert]")).to_contain_text(f"Ada is not open, because {file} is damaged")
    page.keyboard.press("Control+k")
    expect(page.locator("dialog")).to_contain_text("Repair")
    page.keyboard.press("Escape")
    page.get_by_role("link", name="Work").click()
    expect(page.locator("#sidebar").get_by_role("link", name="general")).to_be_visible()
    page.locator("#sidebar").get_by_role("link", name="Repair").click()
    page.get_by_role("button", name="Repair").click()
    page.locator("dialog").get_by_role("button", name="Repair").click()
    expect(page.locator("dialog")).to_contain_text("Rebuilt Ada")

    expect(page.locator("#sidebar").get_by_role("link", name="Repair")).to_have_count(0)
    assert site.texts() == ["kept"]
