"""`init`: copy the bundled files for a user to edit."""

from os.path import lexists
from pathlib import Path

from drsweep.commands.context import Place
from drsweep.config.bundled import FOLDERS, bundled_files
from drsweep.config.schema import schema_files
from drsweep.files import expanded
from drsweep.outputs import check_output, output_file, writing_to


def init(*, output: Place = ".", force: bool = False) -> dict[Path, tuple[int, int]]:
    """Copy the bundled sweep and hub files, with JSON Schemas. Files that are there stay as they are.

    Args:
        output: The folder to put them in.
        force: Replace schemas that were edited.

    Returns:
        For each folder, how many files were copied and how many were there already.

    Example:
        drsweep.init(output="my-study")
    """
    root, counts = expanded(output), {}
    schemas = {root / "schemas" / name: text.encode() for name, text in schema_files().items()}
    with writing_to(root):
        # A clone of the user's study has the schemas already, though drsweep wrote them on another machine.
        outdated = [path for path in schemas if not path.is_file() or path.read_bytes() != schemas[path]]
        for path in outdated:
            check_output(path, force)
        for path in outdated:
            with output_file(path, force) as file:
                file.write(schemas[path])
        for folder, schema in zip(FOLDERS, schemas, strict=True):
            (root / folder).mkdir(exist_ok=True)
            files = bundled_files(folder).values()
            new = [path for path in files if not lexists(root / folder / path.name)]
            for path in new:
                pointer = f"# yaml-language-server: $schema=../schemas/{schema.name}\n".encode()
                (root / folder / path.name).write_bytes(pointer + path.read_bytes())
            counts[root / folder] = len(new), len(files) - len(new)
    return counts
