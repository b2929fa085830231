"""Tables and figures that an earlier report wrote and this one does not, which a paper must not go on including."""

from pathlib import Path

from gtbench._files import write_text
from gtbench._messages import notice, plural

_LISTING, _OUTDATED = "files.txt", "outdated"


def set_aside(folder: Path, written: list[str]) -> None:
    """`written` has paths below `folder`. Files that no report wrote, such as a user's own, stay where they are."""
    listing = folder / _LISTING
    earlier = set(listing.read_text(encoding="utf-8").splitlines() if listing.is_file() else ()) - set(written)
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
    write_text(listing, "".join(f"{name}\n" for name in sorted(written)))
