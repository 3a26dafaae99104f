"""Holds Hearth to ADK Python: `check` reads what Hearth sent, and `make` prints a session of ADK's own."""

import asyncio
import json
import sys
from collections.abc import AsyncGenerator
from pathlib import Path

from google.adk.agents import LlmAgent
from google.adk.events import Event
from google.adk.models import BaseLlm, LlmRequest, LlmResponse
from google.adk.runners import InMemoryRunner
from google.adk.sessions import Session
from google.adk.tools import ToolContext
from google.genai import types
from openapi_spec_validator import validate


def check(directory: Path) -> None:
    validate(json.loads((directory / "openapi.json").read_text()))
    events = [
        Event.model_validate_json(line.removeprefix("data: "))
        for line in (directory / "streams.txt").read_text().split("\n")
        if line.startswith("data: ")
    ]
    for line in (directory / "sessions.jsonl").read_text().splitlines():
        events += Session.model_validate_json(line).events
    kinds = {
        "partial": any(e.partial for e in events),
        "rewind": any(e.actions.rewind_before_invocation_id for e in events),
        "summary": any(e.actions.compaction for e in events),
        "artifact": any(e.actions.artifact_delta for e in events),
        "approval": any(e.actions.requested_tool_confirmations for e in events),
        "sources": any(e.grounding_metadata for e in events),
        "error": any(e.error_code for e in events),
    }
    print(*(kind for kind, seen in kinds.items() if seen))


def choose_topic(topic: str, tool_context: ToolContext) -> str:
    """Start on a topic."""
    tool_context.state["current_topic"] = topic
    return "chosen"


class Scripted(BaseLlm):
    async def generate_content_async(self, llm_request: LlmRequest, stream: bool = False) -> AsyncGenerator[LlmResponse, None]:
        part = types.Part(text="Rivers it is.")
        if len(llm_request.contents) == 1:
            part = types.Part.from_function_call(name="choose_topic", args={"topic": "rivers"})
            part.thought_signature = b"\xfb\xff"
        yield LlmResponse(content=types.Content(role="model", parts=[part]))


async def make() -> None:
    runner = InMemoryRunner(LlmAgent(name="tutor", model=Scripted(model="scripted"), tools=[choose_topic]), app_name="tutor")
    await runner.session_service.create_session(app_name="tutor", user_id="py", session_id="made", state={"level": 2})
    message = types.Content(role="user", parts=[types.Part(text="Rivers, please"), types.Part.from_bytes(data=b"\xfb\xff", mime_type="image/png")])
    async for _ in runner.run_async(user_id="py", session_id="made", new_message=message):
        pass
    session = await runner.session_service.get_session(app_name="tutor", user_id="py", session_id="made")
    assert session
    print(session.model_dump_json(by_alias=True))


if __name__ == "__main__":
    if sys.argv[1] == "check":
        check(Path(sys.argv[2]))
    else:
        asyncio.run(make())
