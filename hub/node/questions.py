"""What a node wants of a project apart from a request. In a cluster, a holder may be asked."""

from typing import ClassVar, Generic, TypeVar

import msgspec

from hub.project import Project
from hub.wire.status import Health, ProjectStatus, TokenRole

T = TypeVar("T")


class Question(msgspec.Struct, Generic[T], tag=True):
    answer_type: ClassVar[object] = None

    async def answer(self, project: Project) -> T:
        raise NotImplementedError


class GetHealth(Question[Health]):
    answer_type = Health

    async def answer(self, project: Project) -> Health:
        return project.queries.health()


class GetStatus(Question[ProjectStatus]):
    answer_type = ProjectStatus
    role: TokenRole

    async def answer(self, project: Project) -> ProjectStatus:
        return project.queries.status(project.settings.name, self.role)


class GetMetrics(Question[bytes]):
    answer_type = bytes

    async def answer(self, project: Project) -> bytes:
        return await project.metrics()


class Audit(Question[None]):
    by: str
    action: str

    async def answer(self, project: Project) -> None:
        await project.commands.audit(self.by, self.action, project.settings.name)


class SignOut(Question[bool]):
    """Only a hub on its own asks this. It is answered with whether the record is stored."""

    by: str
    session: str
    expires_at: int

    async def answer(self, project: Project) -> bool:
        return await project.commands.sign_out(self.by, self.session, self.expires_at)


class NoteDenied(Question[None]):
    source: str
    reason: str

    async def answer(self, project: Project) -> None:
        project.ingest.note_denied(self.source, self.reason)


AnyQuestion = GetHealth | GetStatus | GetMetrics | Audit | NoteDenied
