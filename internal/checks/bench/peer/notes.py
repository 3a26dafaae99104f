"""The agent of agents/notes, for ADK."""

from google.adk.agents import LlmAgent
from google.adk.models import Gemini
from google.adk.tools import ToolContext


async def save_note(title: str, content: str, tool_context: ToolContext) -> dict[str, str]:
    """Save a note."""
    notes = tool_context.state.get("research_notes", [])
    tool_context.state["research_notes"] = [*notes, {"title": title, "content": content}]
    return {"saved": title}


# A model object keeps its client, where a name would get a new one for each call.
root_agent = LlmAgent(name="keeper", model=Gemini(model="gemini-3.8-flash"), instruction="Keep notes for {user:name?}.", tools=[save_note])
