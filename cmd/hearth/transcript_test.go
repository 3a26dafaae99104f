package main

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/internal/core/conversation"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/sessionstore"
)

func TestATranscriptLabelsASystemsMessage(t *testing.T) {
	var out strings.Builder
	shown := transcript{out: &out}
	trigger := map[string]json.RawMessage{conversation.TriggerKey: json.RawMessage(`"shipping"`)}
	shown.show(&sessionstore.Event{Author: sessionstore.UserAuthor, Content: agent.Text("Where is it?")})
	shown.show(&sessionstore.Event{Author: sessionstore.UserAuthor, Content: agent.Text("It has shipped."), Metadata: trigger})
	apitest.Equal(t, "the transcript", out.String(), "user: Where is it?\nshipping (trigger): It has shipped.\n")
}
