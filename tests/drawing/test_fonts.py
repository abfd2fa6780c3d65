import pytest

from visionsub.drawing.fonts import select_font


@pytest.mark.parametrize("text", ["Ada?", "Zoë Łukasz", "Дмитрий"])
def test_select_font_prefers_the_built_in_font(text):
    assert select_font(text).getName() == "sans"


@pytest.mark.parametrize("text", ["Σοφία", "Nguyễn"])
def test_select_font_falls_back_for_missing_glyphs(text):
    assert select_font(text).getName().endswith("DejaVuSans.ttf")
