"""Telling who the patient is: the spelling of an id, and the column that holds the ids."""

import re
import unicodedata


def patient_id(cohort: str, written: str) -> str:
    """`cohort/id`, whatever the id's case and spaces. A spreadsheet saves 01234 as 1234, 1234.0 or 1,234."""
    text = "".join(unicodedata.normalize("NFKC", written).casefold().replace("\\", "/").split())
    number = re.fullmatch(r"(\d+|\d{1,3}(?:[,.]\d{3})+)(?:[.,]00?)?", text)
    return f"{cohort}/" + ((re.sub(r"\D", "", number[1]).lstrip("0") or "0") if number else text)
