import pytest

from common.filenames import make_unique_names


@pytest.mark.parametrize(
    ("stems", "names"),
    [
        (["a", "b (1)", "a", "a"], ["a", "b (1)", "a-2", "a-3"]),
        (["Eye", "eye"], ["Eye", "eye-2"]),
        (["a", "a", "A-2", "a-2"], ["a", "a-3", "A-2", "a-2-2"]),
        (["\u00e9", "e\u0301"], ["\u00e9", "e\u0301-2"]),
        (["Report"], ["Report-2"]),
    ],
)
def test_make_unique_names_numbers_only_duplicates(stems, names):
    assert make_unique_names(stems, reserved=["report"]) == names
