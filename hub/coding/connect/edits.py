"""Changes settings files so that the change can be undone.

A file that is not understood is left alone. A receipt keeps what the file was. If nobody has
changed it since, removing gives those very bytes back; otherwise it takes out only what Livehub
added.
"""

import hashlib
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec

from hub.coding.connect.program import Connection, Program
from hub.coding.relay.command import state_folder
from hub.wire.base import InvalidInputError

_PRIVATE = 0o600


class Receipt(msgspec.Struct):
    # None if there was no file.
    original: bytes | None
    mode: int
    written_digest: str
    spool: str


@dataclass(frozen=True)
class Edit:
    path: Path
    before: bytes | None
    after: bytes | None
    mode: int
    receipt: Receipt | None
    # The spool folder that the file's hooks used. It goes once no file's hooks do.
    former_spool: str | None

    def apply(self) -> bool:
        """True if the file changed."""
        with _naming(self.path):
            if self.receipt is not None:
                _write_private(_receipt_path(self.path), msgspec.json.encode(self.receipt))
            if self.after is None:
                self.path.resolve().unlink(missing_ok=True)
            elif self.after != self.before:
                _replace(self.path, self.after, self.mode)
            if self.receipt is None:
                _receipt_path(self.path).unlink(missing_ok=True)
        receipts = map(_read_receipt, _receipt_path(self.path).parent.glob("*.json"))
        if self.former_spool and self.former_spool not in {r.spool for r in receipts if r}:
            shutil.rmtree(self.former_spool, ignore_errors=True)
        return self.after != self.before


def plan_write(program: Program, path: Path, connection: Connection) -> Edit:
    undone = plan_removal(program, path)
    with _naming(path):
        text = _text(undone.before)
        new_text = program.add(text, connection)
    after = undone.before if new_text == text else _encode(new_text)
    receipt = Receipt(undone.after, undone.mode, _digest(after), str(connection.spool))
    holds_token = any(value in new_text for value in connection.headers.values())
    mode = undone.mode & 0o700 if holds_token else undone.mode
    return Edit(path, undone.before, after, mode, receipt, undone.former_spool)


def plan_removal(program: Program, path: Path) -> Edit:
    with _naming(path):
        before = path.read_bytes() if path.exists() else None
        mode = _PRIVATE if before is None else stat.S_IMODE(path.stat().st_mode)
        receipt = _read_receipt(_receipt_path(path))
        if receipt and receipt.written_digest == _digest(before):
            after, mode = receipt.original, receipt.mode
        else:
            text = program.remove(_text(before))
            after = before if text == _text(before) else _encode(text) or None
    return Edit(path, before, after, mode, None, receipt.spool if receipt else None)


def store_token(path: Path, token: str) -> None:
    with _naming(path):
        _write_private(path, token.encode())


def _write_private(path: Path, content: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    _replace(path, content, _PRIVATE)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InvalidInputError(f"Cannot update {path}: {error.strerror or error}.") from error
    except UnicodeDecodeError:
        raise InvalidInputError(f"{path} is not UTF-8 text; it was left alone.") from None
    except InvalidInputError as error:
        raise InvalidInputError(f"{path} {error}; it was left alone.") from None


def _text(content: bytes | None) -> str:
    return (content or b"").decode("utf-8-sig")


def _encode(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def _digest(content: bytes | None) -> str:
    return hashlib.sha256(content or b"").hexdigest()


def _receipt_path(path: Path) -> Path:
    return state_folder() / "receipts" / f"{_digest(bytes(path.resolve()))[:16]}.json"


def _read_receipt(path: Path) -> Receipt | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=Receipt)
    except (FileNotFoundError, msgspec.DecodeError):
        return None


def _replace(path: Path, content: bytes, mode: int) -> None:
    """Swap the file in one step, so that a failure cannot leave half of it."""
    # Settings are often a link into a repository of dotfiles, and must stay one.
    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=f".{target.name}.") as folder:
        draft = Path(folder, target.name)
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.chmod(mode)
        draft.replace(target)
