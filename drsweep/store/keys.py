"""Where everything lies in a store. docs/storage.md draws the tree."""

import re

HOLD = re.compile(r"hold-[0-9a-f]{32}\.json")


def hub_folder(fingerprint: str) -> str:
    return f"hubs/{fingerprint}"


def hub_key(fingerprint: str) -> str:
    return f"{hub_folder(fingerprint)}/hub.json"


def piece_key(fingerprint: str, number: int) -> str:
    return f"{hub_folder(fingerprint)}/pieces/{number:06}.json"


def contact_sheet_key(fingerprint: str) -> str:
    return f"{hub_folder(fingerprint)}/contact-sheet.png"


def ledger_key(fingerprint: str) -> str:
    return f"{hub_folder(fingerprint)}/photos.parquet"


def damage_mark_key(key: str) -> str:
    return f"{key}.damaged"


def pointer_key(index: str, key: str) -> str:
    return f"hub-index/{index}/{key}.json"


def run_key(run: str) -> str:
    return f"{run_folder(run)}/run.json"


def attempt_key(run: str, attempt: str, name: str) -> str:
    return f"{run_folder(run)}/{attempt}/{name}"


def data_key(checksum: str) -> str:
    return f"plugins/declared-files/{checksum}"


def spare_hub_key(fingerprint: str) -> str:
    return f"{hub_folder(fingerprint)}/spare.json"


def survey_folder(version: int, source: str) -> str:
    return f"surveys/{version}/{source}"


def run_folder(run: str) -> str:
    return f"runs/{run}"


def evaluations_folder(run: str) -> str:
    return f"{run_folder(run)}/evaluations"


def end_states_folder(recipe: str) -> str:
    """Return the folder of end states. `recipe` is the digest of all in a run's id but its epochs."""
    return f"end-states/{recipe}"


def end_state_key(recipe: str, epochs: int, run: str) -> str:
    return f"{end_states_folder(recipe)}/{epochs:06}-{run}.pt"


def sweep_folder(name: str) -> str:
    return f"sweeps/{name}"


def revision_key(name: str, revision: int, file: str) -> str:
    return f"{sweep_folder(name)}/{revision}/{file}"


def lease_folder(name: str) -> str:
    return f"leases/{name}"


def lease_key(name: str, number: int, kind: str = "json") -> str:
    return f"{lease_folder(name)}/{number:06}.{kind}"


def plugin_key(digest: str) -> str:
    return f"plugins/{digest}.json"


def pretrained_key(digest: str) -> str:
    return f"pretrained/{digest}.safetensors"


def weights_origin_key(digest: str) -> str:
    return f"pretrained/origins/{digest}.json"


def features_key(hub: str, images: str, file: str) -> str:
    return f"features/{hub}/{images}/{file}"


def job_key(job: str) -> str:
    return f"jobs/{job}.json"


def stage_key(run: str) -> str:
    return f"{run_folder(run)}/stage.json"


def job_file_key(checksum: str) -> str:
    return f"jobs/files/{checksum}"


def hold_key(token: str) -> str:
    return f"hold-{token}.json"


def deletion_mark_key(name: str, revision: int) -> str:
    """Return the key that marks a revision as deleted, whatever is left of its files."""
    return f"{sweep_folder(name)}/{revision}.deleted"


def dropped_weights_key(run: str, attempt: str) -> str:
    """Return the key that marks a run's weights as removed by `clean`, and so not lost."""
    return attempt_key(run, attempt, "weights.dropped")
