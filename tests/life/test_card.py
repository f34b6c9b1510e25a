import pytest
from PIL import ImageFont

from buzznode.agents.sharing import fonts
from buzznode.agents.sharing.card import draw_card
from buzznode.agents.sharing.definition import Definition


@pytest.mark.parametrize("name", ["Zoë Dvořák", "Пчела", "Μέλισσα"])
def test_a_system_font_draws_what_pillows_own_lacks(name, monkeypatch):
    try:
        ImageFont.truetype("DejaVuSans.ttf")
    except OSError:
        pytest.skip("the font DejaVu Sans is not installed")
    assert fonts.drawable(name) == name
    card = draw_card(Definition(name=name), "Codex", None)

    monkeypatch.setattr(fonts, "SYSTEM_FONTS", ())
    assert draw_card(Definition(name=name), "Codex", None) != card


def test_without_one_accents_go_and_another_script_is_left_out(monkeypatch):
    monkeypatch.setattr(fonts, "SYSTEM_FONTS", ())
    assert [fonts.drawable(name) for name in ("Zoë  Dvořák", "Пчела")] == ["Zoe Dvorak", ""]
