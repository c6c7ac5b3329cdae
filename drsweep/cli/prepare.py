"""The printer of `prepare`."""

import textwrap
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace as Flags

import typer
from rich.filesize import decimal

from drsweep.commands.prepare import Prepared
from drsweep.config.hub_file import locate_hub
from drsweep.hub.audit.findings import cautions
from drsweep.hub.plan import HubPlan
from drsweep.store.hubs import SplitName


def prepare(call: Callable[[], Prepared | HubPlan | None], flags: Flags) -> None:
    if result := call():
        text = _built(result) if isinstance(result, Prepared) else _planned(result)
        # Below an inferred hub file it is a comment, so that the whole output can be saved as that file.
        typer.echo(textwrap.indent(text, "# ") if isinstance(locate_hub(flags.hub), str) else text)


def _built(prepared: Prepared) -> str:
    hub, when = prepared.hub, "now" if prepared.is_new else "already"
    lines = [
        f"Hub {hub.name} ({hub.fingerprint}) is {when} in {prepared.store}",
        f"{_rows(hub.counts)} at {hub.size} px, from {', '.join(hub.sources)}.",
        *cautions(hub.synthetic, hub.leaky, hub.folds, hub.rotation),
        *[f"To account for every photo: drsweep audit {hub.name}"] * prepared.is_new,
    ]
    return "\n".join(lines)


def _planned(plan: HubPlan) -> str:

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
            any(source.synthetic for source in spec.used_sources),
            spec.protocol == "paper",
            spec.folds,
            spec.split.rotation,
        ),
    ]
    return "\n".join(lines)


def _rows(counts: Mapping[SplitName, Sequence[int]]) -> str:
    splits = ", ".join(f"{split} {sum(rows):,}" for split, rows in counts.items())
    return f"{sum(map(sum, counts.values())):,} rows ({splits})"
