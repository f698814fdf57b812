"""Where results go. A run's files appear together or not at all, and replace nothing unasked."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pmprog.errors import InputError
from pmprog.results.files import PathLike, write_text
from pmprog.writing import remove_abandoned, scratch_in

MARK = ".pmprog-run"
"""Names the command whose finished run a folder holds. It is the last file to arrive."""


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write to {path}: {error.strerror or error}.") from error


def reserve(paths: Iterable[Path], overwrite: bool, inputs: Sequence[PathLike] = ()) -> None:
    """Refuse, before the work is done, files that cannot or should not be written."""
    for path in paths:
        with writing(path.parent):
            path.parent.mkdir(parents=True, exist_ok=True)
            remove_abandoned(path.parent)
            with tempfile.TemporaryFile(dir=path.parent, buffering=0) as probe:
                probe.write(b"0")
        if not os.path.lexists(path):
            continue
        if path.resolve() in [Path(source).expanduser().resolve() for source in inputs]:
            raise InputError(f"{path} is an input of this command. Write the results elsewhere.")
        if not path.is_file():
            raise InputError(f"{path} is there already, and is not a file that can be replaced.")
        if not overwrite:
            raise InputError(f"{path} exists. Choose another place, or pass --overwrite.")


def _move_all(moves: Sequence[tuple[Path, Path]]) -> None:
    """Rename each pair, or, on an error or Ctrl-C, none."""
    try:
        for source, target in moves:
            source.rename(target)
    except BaseException:
        for source, target in reversed(moves):
            if target.exists() and not source.exists():
                target.rename(source)
        raise


@dataclass(frozen=True)
class Folder:
    """The folder that receives the files `names` of one run of `command`."""

    path: Path
    command: str
    names: Sequence[str]
    overwrite: bool
    inputs: Sequence[PathLike] = ()

    def reserve(self) -> None:
        mark = self.path / MARK
        earlier = mark.read_text().strip() if mark.is_file() else None
        if earlier and earlier != self.command and {earlier, self.command} != {"demo", "fit"}:
            raise InputError(f"{self.path} holds results of pmprog {earlier}. Choose another.")
        overwrite = self.overwrite or earlier == self.command == "demo"
        reserve([self.path / name for name in self.names], overwrite, self.inputs)

    def fill(self, *writers: Callable[[Path], None] | None) -> str:
        """Call the writer of each name in a hidden folder, then swap the finished files in.

        All earlier files leave before a new one arrives, also those with no writer, so two runs
        are never mixed. Returns a line that says what was written.
        """
        new = {name: write for name, write in zip(self.names, writers, strict=True) if write}
        with writing(self.path), scratch_in(self.path) as stage:
            stage.mkdir(0o700)
            names = [*new, MARK]
            for name, write in new.items():
                write(stage / name)
            write_text(stage / MARK, f"{self.command}\n")
            self.reserve()  # another run may have finished here meanwhile
            old = [name for name in (MARK, *self.names) if (self.path / name).exists()]
            for name in set(old) & set(names):
                shutil.copymode(self.path / name, stage / name)
            _move_all(
                [(self.path / name, stage / f"earlier-{name}") for name in old]
                + [(stage / name, self.path / name) for name in names]
            )
        return f"Wrote {', '.join(new)} in {self.path}"
