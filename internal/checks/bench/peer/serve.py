"""ADK's API server on its own Firestore session service, with no web UI and no access log."""

import os
from pathlib import Path

import uvicorn
from flags import flags
from google.adk.cli.fast_api import get_fast_api_app
from google.adk.cli.service_registry import get_service_registry
from google.adk.integrations.firestore.firestore_session_service import (
    FirestoreSessionService,
)
from google.auth.credentials import AnonymousCredentials
from google.cloud.firestore import AsyncClient


def open_sessions(uri: str, **_: object) -> FirestoreSessionService:
    return FirestoreSessionService(AsyncClient(project=uri.removeprefix("firestore://"), credentials=AnonymousCredentials()))


get_service_registry().register_session_service("firestore", open_sessions)
app = get_fast_api_app(agents_dir=str(Path(__file__).parent), session_service_uri=flags.store, use_local_storage=False, web=False)
host, port = os.environ["HEARTH_ADDR"].split(":")
uvicorn.run(app, host=host, port=int(port), log_level="warning", timeout_keep_alive=600)
