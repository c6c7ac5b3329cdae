from drsweep.results.leaderboard.subgroups import Grouping


def test_letter_case_and_marks_of_a_missing_value_make_no_subgroups_of_their_own():
    cells = ["Canon", "Canon", "canon", "NIKON", "NA", "n/a", "", "Unknown", "none"]
    names = Grouping(None, "camera")._names_of(dict(enumerate(cells)))
    assert [names[cell] for cell in cells] == [*["Canon"] * 3, "NIKON", *["unknown"] * 4, "none"]
