"""A report's figures as files: kept where nothing that they show has changed, and else drawn side by side."""

import base64
import io
import multiprocessing
import signal
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import loky
from PIL import Image

from gtbench._files import digest
from gtbench._messages import notice
from gtbench.analysis.results import Results
from gtbench.report.figures.drawing import Picture, styled
from gtbench.report.markup import plain_text
from gtbench.report.stamps import Stamp, product_state, read_stamps, write_stamps
from gtbench.report.tables.formats import to_csv

_STAMPS = "figures/.stamps"
# A fork shares the results at no cost. Elsewhere, starting a process takes longer than the drawing that it would save.
PROCESSES = min(8, loky.cpu_count()) if sys.platform == "linux" else 1


@dataclass
class Drawn:
    """It is empty until the gallery has closed, and stays so if there was nothing to show."""

    name: str = ""
    caption: str = ""
    inches: float = 0
    files: dict[str, bytes] = field(default_factory=dict)
    missing_letters: str = ""

    @property
    def alt(self) -> str:
        return plain_text(self.caption.partition(". ")[0])

    @cached_property
    def embedded(self) -> str:
        """For the page. With a palette, it takes a third of the room."""
        image, small = Image.open(io.BytesIO(self.files[f"figures/{self.name}.png"])).convert("RGB"), io.BytesIO()
        image.quantize(128, Image.Quantize.FASTOCTREE).save(small, "png")
        return f"data:image/png;base64,{base64.b64encode(small.getvalue()).decode()}"


_Order = tuple[Callable[..., Picture | None], Results, tuple[Any, ...]]
_orders: list[_Order] = []  # a forked process finds its work here


class Gallery:
    def __init__(self, folder: Path) -> None:
        self._folder, self._before = folder, read_stamps(folder / _STAMPS)
        self._all: dict[str, tuple[str, Drawn]] = {}
        self._missing: list[tuple[_Order, Drawn]] = []

    def order(self, title: str, draw: Callable[..., Picture | None], results: Results, *arguments: Any) -> Drawn:
        """`draw(results, *arguments)`, where `title` and `results` determine the arguments."""
        inputs, stamp = digest([product_state(), results.fingerprint]), self._before.get(title)
        if stamp and (files := stamp.contents(self._folder, inputs)) is not None:
            drawn = Drawn(stamp.words[0], stamp.words[1], float(stamp.words[2]), files)
        else:
            self._missing.append(((draw, results, arguments), drawn := Drawn()))
        self._all[title] = inputs, drawn
        return drawn

    @contextmanager
    def drawing(self) -> Iterator[None]:
        """Other processes draw what has been ordered while this block runs."""
        _orders[:] = [order for order, _ in self._missing]
        numbers = range(len(_orders))
        if PROCESSES > 1 and len(numbers) > 1:
            forked, quiet = multiprocessing.get_context("fork"), (signal.SIGINT, signal.SIG_IGN)
            pool = ProcessPoolExecutor(min(PROCESSES, len(numbers)), forked, signal.signal, quiet)
            try:
                made = pool.map(_draw, numbers)
                yield
                self._take(list(made))
            finally:
                pool.shutdown(cancel_futures=True)
        else:
            yield
            self._take(list(map(_draw, numbers)))
        _orders.clear()

    def _take(self, made: list[Drawn]) -> None:
        for (_, empty), drawn in zip(self._missing, made, strict=True):
            vars(empty).update(vars(drawn))
        if letters := "".join(dict.fromkeys("".join(drawn.missing_letters for drawn in made))):
            notice(
                f"no font here has {letters[:12]}, so the figures show boxes for them. Install Noto Sans CJK, or give "
                "the graph or the model a `display` name in other letters"
            )
        stamps = {
            title: Stamp.of(inputs, drawn.files, [drawn.name, drawn.caption, str(drawn.inches)])
            for title, (inputs, drawn) in self._all.items()
            if not drawn.missing_letters  # a font may have been installed by next time
        }
        write_stamps(self._folder / _STAMPS, stamps)


def _draw(number: int) -> Drawn:
    draw, results, arguments = _orders[number]
    with styled() as letters:
        picture = draw(results, *arguments)
    if picture is None:
        return Drawn()
    contents = {"csv": to_csv(results.marked(picture.frame)).encode(), "pdf": picture.pdf, "png": picture.png}
    files = {f"figures/{picture.name}.{kind}": content for kind, content in contents.items()}
    drawn = Drawn(picture.name, picture.caption, picture.inches, files, "".join(letters))
    _ = drawn.embedded  # made here, beside the other figures
    return drawn
