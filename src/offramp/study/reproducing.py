"""`reproduce`: a published experiment, run again."""

from pathlib import Path
from pkgutil import resolve_name

from offramp.errors import InputError, suggest
from offramp.files import atomic_folder, refuse_filled_folder
from offramp.report.page import Page, write_page

#: Each takes `full` and returns a Page.
EXPERIMENTS: dict[str, str] = {}


def reproduce(
    experiment: str, *, full: bool = False, out: Path | str | None = None, force: bool = False
) -> Page:
    """Run an experiment, at a quick size or the published one. `out` is a folder for its report."""
    if experiment not in EXPERIMENTS:
        raise InputError(
            f"There is no experiment '{experiment}'. {suggest(experiment, EXPERIMENTS)}"
        )
    if out is not None:
        refuse_filled_folder(Path(out), force=force)
    page: Page = resolve_name(EXPERIMENTS[experiment])(full=full)
    if out is not None:
        with atomic_folder(Path(out), force=force) as draft:
            write_page(page, draft)
    return page
