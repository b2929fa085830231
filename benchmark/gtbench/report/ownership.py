"""Which files in a reports folder are a report's own. Any other is a user's, and is never replaced or moved."""

from collections.abc import Iterable
from pathlib import Path

from gtbench._files import begins_with, require_target, write_text
from gtbench._messages import GtbenchError, notice, plural

_LISTING, _OUTDATED = "files.txt", "outdated"
# How each has begun in every release.
_BEGINNINGS = {
    "index.html": rb"(?is).*<title>gtbench",
    "README.md": rb"# gtbench",
    "report.tex": rb"(?s)% Compile in this folder.*\{gtbench report\}",
    "runs.csv": rb"model,dataset,split,run,val_accuracy,test_accuracy,epochs,seconds,config",
    "trials.csv": rb"model,dataset,split,trial,status,objective,epochs,seconds,config",
    "studies.csv": rb"study,variant,model,dataset,split,run,",
    _LISTING: rb"(tables|figures)/[\w-]+\.\w+\r?\n",
}


def require_report_folder(folder: Path, names: Iterable[str] = ()) -> None:
    """`names` are the tables and figures that are about to be written, as paths below `folder`."""
    require_target(folder / "index.html", "", lambda path: True)
    foreign = [name for name, beginning in _BEGINNINGS.items() if _has_content(folder / name, beginning)]
    # A report that is older than the listing has its page alone to show for its files.
    if (folder / _LISTING).is_file() or not (folder / "index.html").is_file():
        listed = _listed(folder)
        foreign += [name for name in names if name not in listed and (folder / name).exists()]
    if foreign:
        raise GtbenchError(
            f"{folder / foreign[0]} was not written by gtbench, and a report would replace it. Move it, or name "
            "another folder with --reports"
        )


def claim(folder: Path, names: list[str]) -> None:
    """Before the files are written, so that an interrupted report still knows its own."""
    require_report_folder(folder, names)
    _write_listing(folder, {*_listed(folder), *names})


def set_aside(folder: Path, written: list[str]) -> None:
    """Tables and figures that an earlier report wrote and this one does not, which a paper must not go on including."""
    earlier = _listed(folder) - set(written)
    present = (path for kind in ("tables", "figures") for path in sorted(folder.glob(f"{kind}/*")))
    leftovers = [path for path in present if path.relative_to(folder).as_posix() in earlier]
    for path in leftovers:
        (target := folder / _OUTDATED / path.relative_to(folder)).parent.mkdir(parents=True, exist_ok=True)
        path.replace(target)
    if leftovers:
        notice(
            f"moved {plural(len(leftovers), 'file')} that this report no longer has, such as {leftovers[0].name}, to "
            f"{folder / _OUTDATED}. After an edit to a model, its studies must be run again",
            lasting=False,
        )
    _write_listing(folder, written)


def _has_content(path: Path, other_than: bytes) -> bool:
    return path.is_dir() or (path.is_file() and path.stat().st_size > 0 and not begins_with(other_than)(path))


def _listed(folder: Path) -> set[str]:
    listing = folder / _LISTING
    return set(listing.read_text(encoding="utf-8").splitlines() if listing.is_file() else ())


def _write_listing(folder: Path, names: Iterable[str]) -> None:
    write_text(folder / _LISTING, "".join(f"{name}\n" for name in sorted(names)))
