"""Blocks: setting, listing and ending them, and fetching those that a source must hold."""

from starlette.requests import Request

from hub.node.access.checks import caller_of
from hub.node.http.routing import Routes, found
from hub.node.routes.commands import PendingQuery
from hub.project import Project
from hub.wire.blocks import Block, BlockList, BlockSet, Coverage, NewBlock

routes = Routes()


class HeldQuery(PendingQuery):
    version: str | None = None


@routes.add("GET", "/api/blocks", "read")
async def list_blocks(project: Project) -> BlockList:
    """The blocks in force, newest first, and the sources that do and do not enforce each."""
    return BlockList(await project.blocks.in_force())


@routes.add("POST", "/api/blocks", "operator", status=201)
async def add_block(project: Project, request: Request, body: NewBlock) -> Block:
    """Stop the calls that match before they start, or make each of them need approval."""
    return await project.blocks.add(body, caller_of(request).name)


@routes.add("POST", "/api/blocks/preview", "read")
async def preview_block(project: Project, body: NewBlock) -> Coverage:
    """What a block would cover. It changes nothing."""
    return await project.blocks.preview(body)


@routes.add("GET", "/api/blocks/held", "ingest")
async def held_blocks(project: Project, request: Request, query: HeldQuery) -> BlockSet:
    """A source's blocks, as soon as their version is not `version`, or `wait` is over."""
    project.ingest.limited_to(caller_of(request).sources).check_source(query.source)
    return await project.block_feed.next_set(query.source, query.version, query.wait_seconds)


@routes.add("DELETE", "/api/blocks/{id}", "operator")
async def end_block(project: Project, request: Request, id: str) -> None:
    """End a block."""
    found(await project.blocks.end(id, caller_of(request).name), "block", id)
