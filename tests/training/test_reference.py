from docs.make_reference import PAGE, reference


def test_the_reference_is_current():
    assert PAGE.read_text(encoding="utf-8") == reference(), "Run `python -m docs.make_reference`."
