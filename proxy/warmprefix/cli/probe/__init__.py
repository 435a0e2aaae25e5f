"""`warmprefix probe`: evidence from a live endpoint that a layout pays and is safe."""

from typing import Any

import click

from warmprefix.cli.options import pass_settings
from warmprefix.cli.probe.command import probe_options, run_probe
from warmprefix.logs import RequestFiles
from warmprefix.probes.calibrate import Calibration
from warmprefix.probes.captured import DEFAULT_MAX_REQUESTS, SENDS, Captured
from warmprefix.probes.quality import Quality
from warmprefix.probes.reuse import Reuse
from warmprefix.settings import Settings
from warmprefix.settings.errors import escaped


@click.group()
def probe() -> None:
    """Measure what a layout saves and risks on your own model."""


@probe.command("reuse")
@probe_options
@click.option("--calibrate", is_flag=True, help="Find the cache's minimum and step instead.")
@click.option(
    "--markers/--no-markers",
    default=None,
    help="Place cache markers.  [default: where the profile says that the model needs them]",
)
@pass_settings("profile")
def probe_reuse(
    settings: Settings,
    prompt_tokens: int | None,
    max_tokens: int | None,
    with_reorder: bool,
    calibrate: bool,
    markers: bool | None,
    **options: Any,
) -> None:
    """Measure cache reuse with memory early and late.

    Sends 21 synthetic requests, in three rounds of seven.
    """
    if not calibrate:
        run_probe(Reuse(prompt_tokens, max_tokens, with_reorder, markers), settings, **options)
    elif with_reorder:
        raise click.UsageError("--with-reorder does not go with --calibrate")
    else:
        run_probe(Calibration(prompt_tokens, max_tokens, markers), settings, **options)


@probe.command("quality")
@probe_options
@click.option(
    "--from",
    "path",
    metavar="FILE",
    help="Send captured requests instead: each as it is twice, and reordered once.",
)
@click.option(
    "--max-requests",
    type=click.IntRange(min=len(SENDS)),
    metavar="N",
    help=f"With --from, the most to send in all.  [default: {DEFAULT_MAX_REQUESTS}]",
)
@click.option("--skip-unchanged", is_flag=True, help="With --from, send only what reorder changes.")
@pass_settings("profile", "preset")
def probe_quality(
    settings: Settings,
    prompt_tokens: int | None,
    max_tokens: int | None,
    with_reorder: bool,
    path: str | None,
    max_requests: int | None,
    skip_unchanged: bool,
    **options: Any,
) -> None:
    """Score answers with memory early and late.

    Sends 24 synthetic requests: six cases, in two layouts, twice.
    """
    if path is None:
        if max_requests or skip_unchanged:
            raise click.UsageError("--max-requests and --skip-unchanged need --from")
        run_probe(Quality(prompt_tokens, max_tokens, with_reorder), settings, **options)
        return
    if prompt_tokens or max_tokens:
        raise click.UsageError("--from sends requests as they are, so their sizes cannot be set")
    try:
        files = RequestFiles([path], settings.limits.max_body_bytes)
    except OSError as error:
        raise click.UsageError(escaped(f"{error.filename}: {error.strerror}")) from None
    cap = max_requests or DEFAULT_MAX_REQUESTS
    run_probe(Captured(files, cap, skip_unchanged), settings, **options)
