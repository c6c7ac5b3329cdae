"""`drsweep prepare`."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from drsweep.cli.common import DEFAULT_STORE, AddressOption, DataOption, ProbeOption, SetOption, StoreOption

if TYPE_CHECKING:
    from drsweep.hub.plan import HubPlan
    from drsweep.store.hubs import HubSummary, SplitName


def prepare(
    hub: Annotated[str, typer.Argument(help="A hub file, a bundled one's name, or a folder of photos.")],
    store_url: StoreOption = DEFAULT_STORE,
    data: DataOption = None,
    address: AddressOption = None,
    overrides: SetOption = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Read the labels, and print the rows and the disk space.")
    ] = False,
    probe: ProbeOption = None,
) -> None:
    """Build a hub: deduplicate, split, preprocess and augment its photos.

    A folder of photos needs no hub file: the one that is inferred from it is printed.

    Example: drsweep prepare merged --data ~/datasets --set only=aptos,idrid
    """
    from drsweep.cli.progress import TerminalProgress
    from drsweep.config.hub_file import open_hub
    from drsweep.execution.cluster import connect, is_job_address
    from drsweep.execution.submit import check_probe, submit_for_hub
    from drsweep.hub.build import build_hub
    from drsweep.hub.plan import HubPlan, mark_as_latest, note_cautions, plan_hub
    from drsweep.store import open_store

    store = open_store(store_url)
    check_probe(store, probe)
    file = open_hub(hub, overrides=overrides or (), store=store)
    spec = file.spec
    if file.record:
        note_cautions(file.record, TerminalProgress())
        typer.echo(_built(file.record.summary, "is already in", store.url))
        return
    if is_job_address(address) and not dry_run:
        submit_for_hub(["prepare"], hub, overrides or (), store, data, address, TerminalProgress())
        return
    if file.inferred:
        typer.echo(file.inferred)
    with TerminalProgress() as progress:
        found = plan_hub(spec, data, store, progress)
        if not isinstance(found, HubPlan):
            if not dry_run:
                mark_as_latest(spec, found, store)
            text = _built(found.summary, "is already in", store.url)
        elif dry_run:
            text = _planned(found)
        else:
            store.check_writable()
            with connect(address, progress):
                from drsweep.execution.visibility import check_shared

                check_shared(store, data)
                text = _built(build_hub(found, store, progress).summary, "is now in", store.url)
            text += f"\nTo account for every photo: drsweep audit {spec.name}"
    typer.echo(text)


def cautions(synthetic: bool, leaky: bool, folds: int | None) -> list[str]:
    """What anyone who reads a hub's figures must be told."""
    return [
        *["Synthetic photos: scores on them say nothing about real eyes."] * synthetic,
        *["Leaky: split after augmenting, so test images are variants of training photos."] * leaky,
        *[f"{folds} folds: train and val hold the same photos, and a run uses each in one of them."]
        * bool(folds),
    ]


def _built(hub: "HubSummary", state: str, store: str) -> str:
    heading = f"Hub {hub.name} ({hub.fingerprint}) {state} {store}"
    contents = f"{_rows(hub.counts)} at {hub.size} px, from {', '.join(hub.sources)}."
    return "\n".join([heading, contents, *cautions(hub.synthetic, hub.leaky, hub.folds)])


def _planned(plan: "HubPlan") -> str:
    from collections import Counter

    from rich.filesize import decimal

    spec = plan.spec
    sources = Counter(photo.source for photo in plan.photos)
    reasons = Counter(rejection.reason for rejection in plan.rejected)
    pixels = sum(map(sum, plan.counts.values())) * spec.size**2 * 3
    lines = [
        f"Hub {spec.name} is {plan.state}.",
        f"Photos: {len(plan.photos):,} ({', '.join(f'{name} {count:,}' for name, count in sources.items())})",
        *(f"Left out: {count:,} ({reason})" for reason, count in reasons.most_common()),
        f"About {_rows(plan.counts)} at {spec.size} px. Copies and unreadable photos will lower this.",
        f"Disk: up to {decimal(pixels)} in the store, and {decimal(2 * pixels)} in each node's cache "
        f"to train at {spec.size} px.",
        *cautions(
            any(source.synthetic for source in spec.used_sources), spec.protocol == "paper", spec.split.folds
        ),
    ]
    return "\n".join(lines)


def _rows(counts: "Mapping[SplitName, Sequence[int]]") -> str:
    splits = ", ".join(f"{split} {sum(rows):,}" for split, rows in counts.items())
    return f"{sum(map(sum, counts.values())):,} rows ({splits})"
