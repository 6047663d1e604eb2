"""One job's folder in the store.

entry.json   the record, written last; without it the entry is unfinished
log.txt      every attempt's log
work/        what an unfinished job resumes from
state/       what the next job needs, such as optimiser state; it may be pruned
...          the outputs

A finished entry is computed again under `drafts`, and is replaced only once its draft is whole.
"""

import logging
import uuid
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from cotrain.errors import DamagedError
from cotrain.store.atomic import ensure_json, read_json, remove, remove_leftovers, write_json
from cotrain.store.digests import digest_of, file_digest
from cotrain.store.formats import read_versioned, versioned

FAILED = "failed"  # the log's line before a traceback
DRAFTS = "drafts"

_NOT_OUTPUTS = {"entry.json", "log.txt", "work", "state", "damaged"}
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
    reads: dict[str, str] = field(default_factory=dict)  # inputs that only the run showed

    def save(self, path: Path) -> None:
        ensure_json(path, versioned("entry", asdict(self)))


@dataclass(frozen=True)
class Entry:
    store: Path
    rule: str
    key: str
    is_draft: bool = False

    @property
    def folder(self) -> Path:
        return self.store / (DRAFTS if self.is_draft else "") / self.rule / self.key

    @property
    def attempt(self) -> "Entry":
        """Return where this job's latest attempt writes: its draft if it has one, or else here."""
        draft = replace(self, is_draft=True)
        return draft if draft.folder.exists() else self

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
    def journal(self) -> Path:
        """Return what the job has read so far besides its declared inputs."""
        return self.work / "reads.jsonl"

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
        """Return the record, if the entry is finished and all of its outputs are still whole."""
        try:
            record = Record(**read_versioned(self._record, "entry"))
            sizes = {name: (self.folder / name).stat().st_size for name in record.files}
        except (FileNotFoundError, DamagedError, TypeError):
            return None
        return record if sizes == record.files and not (self.folder / "damaged").exists() else None

    def is_intact(self, record: Record) -> bool:
        """Read all outputs, and return whether they still have their digest."""
        return self._digest(record.files) == record.digest

    def mark_damaged(self) -> None:
        """Make the next start compute this entry again."""
        (self.folder / "damaged").touch()

    def was_finished(self) -> bool:
        """Even if it has been damaged since."""
        return self._record.exists()

    def resumes(self, inputs: Mapping[str, str]) -> bool:
        """Return whether it holds unfinished work that is known to come from these inputs."""
        try:
            return not self.was_finished() and read_json(self._inputs) == inputs
        except (FileNotFoundError, DamagedError):
            return False

    def begin(self, inputs: Mapping[str, str], afresh: bool = False) -> "Entry":
        """Return where to compute. Work that `resumes` is kept there, and the rest is set aside."""
        attempt = replace(self, is_draft=True) if self.record() else self.attempt
        remove_leftovers(attempt.folder)
        if afresh or not attempt.resumes(inputs):
            if attempt._inputs.exists() and not attempt.was_finished():
                log.warning("%s is damaged or out of date; starting this job afresh", attempt.work)
            attempt._supersede()
            write_json(attempt._inputs, inputs)
        return attempt

    def adopt_draft(self) -> None:
        """Put a finished draft in the place of the old result."""
        if (draft := self.attempt).is_draft and draft.record():
            self._supersede()
            remove(self.folder)
            draft.folder.rename(self.folder)

    def commit(
        self, inputs: Mapping[str, str], settings: dict[str, Any], reads: Mapping[str, str]
    ) -> Record:
        outputs = {
            str(path.relative_to(self.folder)): path
            for path in sorted(self.folder.rglob("*"))
            if path.is_file() and path.relative_to(self.folder).parts[0] not in _NOT_OUTPUTS
        }
        record = Record(
            id=uuid.uuid4().hex,
            digest=self._digest(outputs),
            reads=dict(reads),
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

    def _digest(self, outputs: Iterable[str]) -> str:
        names = [name for name in outputs if Path(name).suffix not in _UNDIGESTED_SUFFIXES]
        with ThreadPoolExecutor() as pool:
            digests = pool.map(file_digest, [self.folder / name for name in names])
            return digest_of(dict(zip(names, digests, strict=True)))

    def _supersede(self) -> None:
        if self.folder.exists() and any(path.is_file() for path in self.folder.rglob("*")):
            moment = datetime.now(UTC).strftime("%Y%m%dT%H%M%S.%f")
            shelf = self.store / "superseded" / self.rule
            shelf.mkdir(parents=True, exist_ok=True)
            self.folder.rename(shelf / f"{self.key}-{moment}")
