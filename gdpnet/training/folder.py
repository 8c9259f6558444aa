"""The files of a run. Only the first rank writes them."""

import json
import os
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from gdpnet.checkpoint import FILE_NAME


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoint, self.log = path / FILE_NAME, path / "log.jsonl"
        self.curves, self.samples = path / "curves.png", path / "samples.png"

    def lock(self) -> Any:
        """A context that keeps other trainers out. The system frees it if the process dies."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            return FileLock(self.path / ".lock").acquire(timeout=0)
        except Timeout:
            raise ValueError(f"{self.path}: another process is training there") from None

    def existing_files(self) -> list[Path]:
        # The checkpoint is last, so that a folder cleared in this order can always be resumed.
        files = (self.curves, self.samples, self.log, self.checkpoint)
        return [file for file in files if file.exists()]

    def record(self, event: str, **values: Any) -> None:
        with self.log.open("a", encoding="utf-8") as log:
            log.write(json.dumps({"event": event, **values}, allow_nan=False) + "\n")

    def flush_log(self) -> int:
        """Puts the log on disk, and returns its size."""
        if not self.log.exists():
            return 0
        with self.log.open("ab") as log:
            os.fsync(log.fileno())
            return log.tell()

    def cut_log(self, size: int) -> None:
        """Drops the lines after a checkpoint, whose steps will be taken again."""
        if self.flush_log() > size:
            os.truncate(self.log, size)

    def kept_records(self) -> list[dict[str, Any]]:
        """The log without the steps that a rollback undid."""
        records: list[dict[str, Any]] = []
        for line in self.log.read_bytes().splitlines() if self.log.exists() else []:
            record = json.loads(line)
            if record["event"] == "rollback":
                records = [kept for kept in records if kept["step"] <= record["to_step"]]
            else:
                records.append(record)
        return records
