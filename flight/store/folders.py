"""Where a store's files lie, and the steps that move them."""

import shutil
from contextlib import suppress
from pathlib import Path

from orbayes.flight.store.captures import Entry, File
from orbayes.shared.files import sync, whole_file


class Folders:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.inbox, self.captures = root / "inbox", root / "captures"
        self.scratch = root / ".orbayes-scratch"  # it is erased, so no folder of the user's has its name
        self.inbox.mkdir(parents=True, exist_ok=True)
        self.clear_scratch()
        with suppress(OSError):  # a full disk; they are made again when they are needed
            for folder in (self.captures, root / "products", root / "fetched", self.scratch):
                folder.mkdir(exist_ok=True)
            sync(root)

    def clear_scratch(self, pattern: str = "*") -> None:
        with suppress(OSError):  # the next boot tries again
            for leftover in self.scratch.glob(pattern):
                shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()

    def home(self, entry: Entry) -> Path:
        return self.captures / entry.label

    def paths(self, entry: Entry) -> list[Path]:
        folder = self.inbox if entry.in_inbox else self.home(entry)
        return [folder / file.name for file in entry.files]

    def files_now(self, entry: Entry) -> tuple[File, ...]:
        """Those of a capture's files that are still there, as they are now."""
        files = []
        for path in self.paths(entry):
            with suppress(FileNotFoundError):
                files.append(File.at(path))
        return tuple(files)

    def move_in(self, entry: Entry) -> None:
        """Move a capture from the inbox to its own folder. On an `OSError` it is back where it was.

        If it `is_copy`, only its data is moved, and the other files are copied.
        """
        home, paths = self.home(entry), self.paths(entry)
        try:
            home.mkdir(parents=True, exist_ok=True)
            sync(self.captures)
            for path in paths:
                if entry.is_copy and path != paths[0]:
                    self.copy_in(entry, path)
                else:
                    path.rename(home / path.name)
            for path in (*(home / path.name for path in paths), home, self.inbox):
                sync(path)
        except OSError:
            self.move_back(home)
            raise

    def copy_in(self, entry: Entry, path: Path) -> File:
        with whole_file(copy := self.home(entry) / path.name, overwrite=True) as draft:
            shutil.copy2(path, draft)
        return File.at(copy)

    def move_back(self, home: Path) -> None:
        """Undo a move, except where the camera has used a name again. What stays keeps the folder."""
        with suppress(OSError):  # the next boot finds what is left
            for path in list(home.iterdir()):
                if not (self.inbox / path.name).exists():
                    path.rename(self.inbox / path.name)
            sync(self.inbox)
            home.rmdir()

    def publish(self, draft: Path, path: Path) -> None:
        """Move a whole file out of the scratch folder."""
        path.parent.mkdir(exist_ok=True)
        draft.replace(path)
        sync(path.parent)
