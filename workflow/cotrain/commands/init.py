"""Copy shipped files for a user to edit: a study with a SLURM profile, or a notebook."""

import re
import shlex
from pathlib import Path

from cotrain.config.study import BUILT_IN_NOTEBOOKS
from cotrain.errors import UserError, suggest
from cotrain.installation import bundle
from cotrain.pipeline.slurm_plugin import SLURM_PROFILE
from cotrain.pipeline.study_files import find_study

STARTER = Path(__file__).with_name("starter.yaml")


def init(folder: Path, template: str | None) -> None:
    source = find_study(template) if template else STARTER
    text = source.read_text(encoding="utf-8")
    name = re.sub(r"[^A-Za-z0-9_.+-]+", "-", folder.absolute().name)[:80].strip("_.+-")
    if name and name != "store":
        text = re.sub(r"(?m)^study: .*$", f'study: "{name}"', text)
    profile = Path(SLURM_PROFILE, "config.yaml")
    files = {
        folder / "study.yaml": text,
        folder / profile: (bundle() / profile).read_text(encoding="utf-8"),
    }
    beside = (file for file in source.parent.glob(f"{source.stem}.*") if file.name in text)
    files |= {
        folder / file.name: file.read_text(encoding="utf-8") for file in beside if file != source
    }
    if taken := [path for path in files if path.exists()]:
        raise UserError(f"{taken[0]} is there already, so nothing was written")
    for path, content in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content, encoding="utf-8")
        print(f"wrote {path}")
    print("In that folder, start it with: cotrain run study.yaml")


def copy_notebook(name: str, file: Path) -> None:
    if name not in BUILT_IN_NOTEBOOKS:
        raise UserError(
            f"there is no built-in notebook '{name}'; {suggest(name, BUILT_IN_NOTEBOOKS)}"
        )
    if file.exists():
        raise UserError(f"{file} is there already, so nothing was written")
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes((bundle() / "notebooks" / f"{name}.ipynb").read_bytes())
    command = ["papermill", str(file), "rendered.ipynb", "-p", "study_dir", "results/STUDY"]
    print(f"wrote {file}\nRender it with: {shlex.join(command)}")
