"""Options that several commands take."""

from typing import Annotated

import typer

from drsweep import api

DEFAULT_STORE = api.DEFAULT_STORE

StoreOption = Annotated[
    str,
    typer.Option("--store", envvar="DRSWEEP_STORE", help="The folder or s3:// prefix that holds results."),
]
DataOption = Annotated[
    str | None,
    typer.Option("--data", envvar="DRSWEEP_DATA", help="The folder or s3:// prefix that holds the datasets."),
]
AddressOption = Annotated[
    str | None,
    typer.Option(
        "--address",
        envvar=["DRSWEEP_ADDRESS", "RAY_ADDRESS"],
        help="A Ray cluster: auto, HOST:PORT, or http://HEAD:8265 to submit a job. Default: start one here.",
    ),
]
ProbeOption = Annotated[
    str | None,
    typer.Option("--probe", hidden=True, help="A key that the submitter of this job put in the store."),
]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a dotted key of the file. May be repeated."),
]
