"""Finding a dataset's files: in the data folder, then the mirror, then at each source. Every file is checked."""

import os
from dataclasses import dataclass
from pathlib import Path

from gtbench._messages import GtbenchError, notice
from gtbench.data.cache import data_folder

_TIMEOUT_SECONDS = 30


class UnavailableError(GtbenchError):
    """No source gave a dataset's files."""


@dataclass(frozen=True)
class Source:
    """One place that holds all of a dataset's files."""

    url: str  # of the folder
    files: dict[str, str]  # the path below the folder: SHA-256

    @property
    def side_by_side(self) -> dict[str, str]:
        """As the data folder and the mirror hold them: without the source's subfolders."""
        return {Path(name).name: checksum for name, checksum in self.files.items()}


def fetch(dataset: str, sources: list[Source]) -> list[Path]:
    """The verified files of the first source that can be had."""
    home = data_folder() / dataset
    mirror = os.environ.get("GTBENCH_MIRROR", "").rstrip("/")
    offline = os.environ.get("GTBENCH_OFFLINE", "0") not in ("", "0")
    places = [(str(home), source.side_by_side) for source in sources]
    places += [(f"{mirror}/{dataset}", source.side_by_side) for source in sources if mirror]
    places += [(source.url.rstrip("/"), source.files) for source in sources]
    problems = []
    for place, files in places:
        remote = place.startswith(("http://", "https://"))
        if remote and offline:
            problems += ["GTBENCH_MIRROR is skipped, since it is a URL"] if place == f"{mirror}/{dataset}" else []
            problems.append("GTBENCH_OFFLINE forbids downloads")
            continue
        try:
            return [
                _download(f"{place}/{name}", checksum, home / Path(name).name)
                if remote
                else _check(Path(place, name), checksum)
                for name, checksum in files.items()
            ]
        except FileNotFoundError:
            continue
        except UnavailableError as error:
            problems.append(str(error))
    first = sources[0]
    raise UnavailableError(
        f"cannot get {dataset}: {'; '.join(dict.fromkeys(problems)) or 'its files were not found'}. "
        f"Download {', '.join(first.files)} from {first.url} and put {'it' if len(first.files) == 1 else 'them'} "
        f"in {home}"
    )


def _check(path: Path, checksum: str) -> Path:
    import pooch

    if pooch.file_hash(str(path.expanduser())) != checksum.lower():
        raise UnavailableError(f"{path} has the wrong checksum")
    return path.expanduser()


def _download(url: str, checksum: str, path: Path) -> Path:
    import pooch
    from requests import HTTPError, RequestException

    pooch.get_logger().setLevel("WARNING")
    notice(f"downloading {url}")
    try:
        pooch.retrieve(url, checksum, path.name, path.parent, downloader=pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS))
    except HTTPError as error:
        raise UnavailableError(f"{url} answered {getattr(error.response, 'status_code', 'an error')}") from None
    except RequestException:
        raise UnavailableError(f"the connection for {url} failed") from None
    except ValueError:
        raise UnavailableError(f"{url} sent a file with the wrong checksum") from None
    return path
