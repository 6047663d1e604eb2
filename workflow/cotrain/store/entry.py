"""One job's folder in the store.

entry.json   the record, written last; without it the entry is unfinished
log.txt      every attempt's log
work/        what an unfinished job resumes from
state/       what the next job needs, such as optimiser state; it may be pruned
...          the outputs
"""

import logging
import uuid
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from cotrain.errors import DamagedError
from cotrain.store.atomic import ensure_json, read_json, remove_leftovers, write_json
from cotrain.store.digests import digest_of, file_digest
from cotrain.store.formats import read_versioned, versioned

FAILED = "failed"  # the log's line before a traceback

_NOT_OUTPUTS = {"entry.json", "log.txt", "work", "state"}
# These describe the results, and hold paths, versions or set orders that differ between equal ones.
_UNDIGESTED_SUFFIXES = {".json", ".md"}
_RECORDED_PACKAGES = (
    "cotrain", "torch", "transformers", "peft", "trl", "math-verify", "vllm", "deepspeed",
)  # fmt: skip

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Record:
    id: str  # differs between two computations of one key
    digest: str  # of the outputs
    inputs: dict[str, str]  # each input's key, and its digest when it was read
    files: dict[str, int]  # each output, and its size
    settings: dict[str, Any]
    versions: dict[str, str]

    def save(self, path: Path) -> None:
        ensure_json(path, versioned("entry", asdict(self)))


@dataclass(frozen=True)
class Entry:
    store: Path
    rule: str
    key: str

    @property
    def folder(self) -> Path:
        return self.store / self.rule / self.key

    @property
    def work(self) -> Path:
        return self.folder / "work"

    @property
    def state(self) -> Path:
        return self.folder / "state"

    @property
    def log(self) -> Path:
        return self.folder / "log.txt"

    @property
    def lock(self) -> Path:
        return self.store / "locks" / f"{self.key}.lock"

    @property
    def progress(self) -> Path:
        """Rewritten at each checkpoint, so the controller can tell whether an attempt got on."""
        return self.work / "progress.json"

    @property
    def refusal(self) -> Path:
        """Left by a failure that a retry would only repeat."""
        return self.work / "refusal.json"

    @property
    def _record(self) -> Path:
        return self.folder / "entry.json"

    @property
    def _inputs(self) -> Path:
        return self.work / "inputs.json"

    def log_lines(self) -> list[str]:
        try:
            return self.log.read_text(encoding="utf-8", errors="replace").splitlines()
        except FileNotFoundError:
            return []

    def record(self) -> Record | None:
        """The record, if the entry is finished and all of its outputs are still whole."""
        try:
            record = Record(**read_versioned(self._record, "entry"))
            sizes = {name: (self.folder / name).stat().st_size for name in record.files}
        except (FileNotFoundError, DamagedError, TypeError):
            return None
        return record if sizes == record.files else None

    def was_finished(self) -> bool:
        """Even if it has been damaged since."""
        return self._record.exists()

    def resumes(self, inputs: Mapping[str, str]) -> bool:
        """Whether it holds unfinished work that is known to come from these inputs."""
        try:
            return not self.was_finished() and read_json(self._inputs) == inputs
        except (FileNotFoundError, DamagedError):
            return False

    def begin(self, inputs: Mapping[str, str]) -> None:
        """Keep the work that `resumes`, and set aside anything else."""
        remove_leftovers(self.folder)
        if not self.resumes(inputs):
            if self._inputs.exists() and not self.was_finished():
                log.warning("%s is damaged or out of date; starting this job afresh", self._inputs)
            self._supersede()
            write_json(self._inputs, inputs)

    def commit(self, inputs: Mapping[str, str], settings: dict[str, Any]) -> Record:
        outputs = {
            str(path.relative_to(self.folder)): path
            for path in sorted(self.folder.rglob("*"))
            if path.is_file() and path.relative_to(self.folder).parts[0] not in _NOT_OUTPUTS
        }
        digests = {
            name: file_digest(path)
            for name, path in outputs.items()
            if path.suffix not in _UNDIGESTED_SUFFIXES
        }
        record = Record(
            id=uuid.uuid4().hex,
            digest=digest_of(digests),
            inputs=dict(inputs),
            files={name: path.stat().st_size for name, path in outputs.items()},
            settings=settings,
            versions={
                name: found.version
                for name in _RECORDED_PACKAGES
                for found in distributions(name=name)
            },
        )
        record.save(self._record)
        return record

    def _supersede(self) -> None:
        if self.folder.exists() and any(path.is_file() for path in self.folder.rglob("*")):
            moment = datetime.now(UTC).strftime("%Y%m%dT%H%M%S.%f")
            shelf = self.store / "superseded" / self.rule
            shelf.mkdir(parents=True, exist_ok=True)
            self.folder.rename(shelf / f"{self.key}-{moment}")
