"""A store in a folder, on one machine or on a shared file system."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from drsweep.files import UNFINISHED, expanded, replacing
from drsweep.store.base import ListedFile, MissingKey, Store, StoreError


class LocalStore(Store):
    def __init__(self, root: Path) -> None:
        self.root = expanded(root).resolve()
        self.url = str(self.root)

    def read(self, key: str) -> bytes:
        with self._path(key) as path:
            try:
                return path.read_bytes()
            except (FileNotFoundError, NotADirectoryError):
                raise MissingKey(f"{path} is missing.") from None

    def write(self, key: str, content: bytes) -> None:
        with self._path(key) as path:
            _write(path, content, exclusive=False)

    def create(self, key: str, content: bytes) -> bool:
        with self._path(key) as path:
            path.parent.mkdir(parents=True, exist_ok=True)  # a file in its place must not pass for the key
            try:
                _write(path, content, exclusive=True)
            except FileExistsError:
                return False
            return True

    def read_range(self, key: str, start: int, length: int) -> bytes:
        with self._path(key) as path, path.open("rb") as file:
            file.seek(start)
            return file.read(length)

    def size(self, key: str) -> int | None:
        with self._path(key) as path:
            return path.stat().st_size if path.is_file() else None

    def delete(self, key: str) -> None:
        with self._path(key) as path:
            path.unlink(missing_ok=True)

    def delete_many(self, keys: Sequence[str]) -> None:
        super().delete_many(keys)
        # The top folders stay, as other commands may be about to write into them.
        folders = {each for key in keys for each in Path(key).parents[:-2]}
        for folder in sorted(map(str, folders), reverse=True):
            with suppress(OSError):
                (self.root / folder).rmdir()

    def remove_if_empty(self) -> None:
        with suppress(OSError):
            self.root.rmdir()

    def unfinished_writes(self, folder: str) -> list[ListedFile]:
        found = []
        for parent, _, names in os.walk(self.root / folder):
            for path in (Path(parent, name) for name in names if name.startswith(UNFINISHED)):
                with suppress(FileNotFoundError):
                    found.append(ListedFile(path.relative_to(self.root).as_posix(), path.stat().st_size, ""))
        return found

    def is_linked(self, key: str) -> bool:
        folder = (self.root / key).parent
        return folder.resolve() != folder

    def entries(self, folder: str = "") -> list[ListedFile]:
        with self._path(folder) as path:
            prefix = "".join(f"{part}/" for part in path.relative_to(self.root).parts)
            return sorted(self._walk(str(path), prefix, (os.path.realpath(path),)))

    def children(self, folder: str = "") -> list[str]:
        with self._path(folder) as path:
            return sorted(child.name for child in _listing(path))

    def _walk(self, folder: str, prefix: str, above: tuple[str, ...]) -> Iterator[ListedFile]:
        """`above` holds the real paths of the folders on the way here, this one's last."""
        for child in _listing(folder):
            if child.is_dir():
                # Datasets are often linked into place, so links are followed, except round a loop.
                real = (
                    os.path.realpath(child) if child.is_symlink() else f"{above[-1].rstrip('/')}/{child.name}"
                )
                if real not in above:
                    yield from self._walk(child.path, f"{prefix}{child.name}/", (*above, real))
            elif child.is_file():
                with suppress(FileNotFoundError):  # deleted since the listing
                    stat = child.stat()
                    yield ListedFile(
                        prefix + child.name, stat.st_size, f"{stat.st_mtime_ns}-{stat.st_ctime_ns}"
                    )

    @contextmanager
    def _path(self, key: str) -> Iterator[Path]:
        path = self.root / key
        try:
            yield path
        except OSError as error:
            raise StoreError(f"{error.filename or path}: {error.strerror}.") from error


def _listing(folder: Path | str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as children:
            return [child for child in children if not child.name.startswith(UNFINISHED)]
    except (FileNotFoundError, NotADirectoryError):
        return []


def _write(path: Path, content: bytes, exclusive: bool) -> None:
    for is_last_try in (False, True):
        try:
            with replacing(path, exclusive) as file:
                if content:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())  # or a power cut could leave the key there, empty
            return
        except FileNotFoundError:  # `clean` has taken the folder, which was empty a moment ago
            if is_last_try:
                raise
