"""The agent of agents/recall, for ADK."""

from flags import flags
from google.adk.apps.app import App, EventsCompactionConfig
from google.adk.tools.preload_memory_tool import preload_memory_tool
from notes import root_agent as keeper
from notes import save_note

# Hearth's first summary comes after 90 turns.
summaries = None if flags.no_summaries else EventsCompactionConfig(compaction_interval=90, overlap_size=0)
app = App(name="recall", root_agent=keeper.clone({"tools": [save_note, preload_memory_tool]}), events_compaction_config=summaries)
