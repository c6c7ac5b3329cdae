"""`audit`: account for every photo of a hub or a folder."""

import json
import os
from pathlib import Path

from drsweep.commands.context import Context, Place, context_of
from drsweep.config.bundled import bundled_files
from drsweep.config.hub_file import load_hub_file
from drsweep.config.parse import parse
from drsweep.console import TerminalProgress
from drsweep.errors import DrsweepError, InputError, suggest
from drsweep.files import expanded
from drsweep.hub.audit.accounts import audit_hub
from drsweep.hub.audit.findings import audit_cautions
from drsweep.hub.audit.folder import FolderContents, audit_folder, list_folder
from drsweep.hub.photos import Photo
from drsweep.hub.plan import plan_hub, read_sources
from drsweep.hub.recall import remembered_hub
from drsweep.hub.spec import HubSpec
from drsweep.options import Json
from drsweep.outputs import check_output, output_file
from drsweep.progress import Progress
from drsweep.store import Store
from drsweep.store.base import PLAIN_NAME
from drsweep.store.hubs import HubRecord, hub_names, recall_hub
from drsweep.store.keys import contact_sheet_key, hub_key


def audit(
    hub: Place,
    *,
    store: Place | None = None,
    data: Place | None = None,
    output: Place | None = None,
    force: bool = False,
) -> Json:
    """Account for every photo: counts, duplicates, rejected photos and leaks. It names photos and patients.

    Args:
        hub: A prepared hub's name, fingerprint or file, or a folder of photos.
        store: The folder or s3:// prefix that holds results.
        data: The folder or s3:// prefix that holds the datasets.
        output: Write copies and leaks as photos (.html), the contact sheet (.png) or the audit (.json).
        force: Replace a file that drsweep did not write.

    Example:
        drsweep.audit("merged")["leaks"]
    """
    kind = Path(output).suffix.lower() if output else None
    if kind not in (None, ".html", ".png", ".json"):
        raise InputError(
            f"--output {output}: end it in .html for the page, .png for the contact sheet, or .json."
        )
    if output:
        check_output(Path(output), force)
    with TerminalProgress() as progress:
        context = context_of(store, data, None, progress)
        subject = _subject(os.fspath(hub), context.store, context.data)
        if isinstance(subject, HubRecord):
            audited, sheet = audit_hub(context.store, subject), contact_sheet_key(subject.summary.fingerprint)
            report = audited.as_json() | {"contact_sheet": f"{context.store}/{sheet}"}
        elif kind == ".png":
            raise InputError(
                f"--output {output}: only a prepared hub has a contact sheet. Use .html or .json."
            )
        else:
            audited = audit_folder(subject, progress)
            report = audited.as_json()
    if output:
        content = context.store.read(sheet) if kind == ".png" else json.dumps(report, indent=2).encode()
        if kind == ".html":
            from drsweep.hub.audit.page import render_audit

            stored = (context.store, subject) if isinstance(subject, HubRecord) else None
            photos = _raw_photos(subject, context) if isinstance(subject, HubRecord) else subject.photos
            content = render_audit(
                audited, audit_cautions(report), {each.id: each.origin for each in photos}, stored
            )
        with output_file(Path(output), force) as file:
            file.write(content)
    return report


def _subject(reference: str, store: Store, data: str | None) -> HubRecord | FolderContents:
    not_built = InputError(f"{reference} has not been built in {store}. Run: drsweep prepare {reference}")
    if expanded(reference).is_file():
        if record := remembered_hub(load_hub_file(reference), store, data):
            return record
        raise not_built
    if PLAIN_NAME.fullmatch(reference) and (
        record := recall_hub(store, "names", reference) or HubRecord.find(store, hub_key(reference))
    ):
        return record
    if "://" in reference or expanded(reference).is_dir():
        contents = list_folder(reference)
        return contents if contents.is_split else _prepared_from(contents.url, store) or contents
    if reference in bundled_files("preprocessing_jobs"):
        raise not_built
    raise InputError(
        f'"{reference}" is neither a hub in {store} nor a folder. {suggest(reference, hub_names(store))}'
    )


def _prepared_from(url: str, store: Store) -> HubRecord | None:
    """Return the hub that `prepare` made of the folder's present photos, if there is one."""
    try:
        found = plan_hub(load_hub_file(url), None, store, Progress())
    except InputError:  # then no hub can have been prepared from the folder alone
        return None
    return found if isinstance(found, HubRecord) else None


def _raw_photos(record: HubRecord, context: Context) -> list[Photo]:
    """List those of the hub's photos that are still at hand."""
    try:
        return read_sources(parse(HubSpec, record.spec), context.data, Progress())
    except DrsweepError as error:
        context.progress.note(f"The hub's own photos cannot be listed: {error}")
        return []
