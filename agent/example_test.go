package agent_test

import (
	"context"
	"fmt"
	"log"
	"net/http/httptest"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/gemini"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/memstore"
)

// A request that is sent twice with one key runs its tool once, and gets the same answer both times.
func ExampleRunner_Run() {
	ctx := context.Background()

	// A scripted model stands in for Gemini. With an empty gemini.Config, the real one answers.
	script := scripted.New()
	script.Respond(func(_ context.Context, request *scripted.Request) *scripted.Reply {
		if len(request.Results) > 0 {
			return &scripted.Reply{Text: "Saved."}
		}
		return &scripted.Reply{Calls: []scripted.Call{{Name: "save_note", Args: map[string]any{"text": request.User}}}}
	})
	server := httptest.NewServer(script)
	defer server.Close()
	model, err := gemini.New(ctx, "", gemini.Config{APIKey: "any", BaseURL: server.URL})
	if err != nil {
		log.Fatal(err)
	}

	type Note struct {
		Text string `json:"text" jsonschema:"What to remember."`
	}
	saveNote := agent.NewTool("save_note", "Save a finding.",
		func(_ context.Context, call *agent.Call, note Note) (string, error) {
			return "saved", call.State.Append("notes", note.Text)
		})
	runner := &agent.Runner{
		Agent: &agent.LLM{Name: "researcher", Model: model, Instruction: "Help {user:name?} research.", Tools: []agent.Tool{saveNote}},
		Store: sessionstore.New(memstore.New(), sessionstore.Options{}),
	}

	request := agent.Request{
		Session: sessionstore.Key{App: "research", User: "u1", ID: "s1"}, CreateSession: true,
		Message: agent.Text("Owls are quiet."), IdempotencyKey: "first",
	}
	for range 2 {
		for event, err := range runner.Run(ctx, request) {
			if err != nil {
				log.Fatal(err)
			}
			if event.Final() {
				fmt.Println(event.Text())
			}
		}
	}
	session, err := runner.Store.Get(ctx, request.Session)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(string(session.State["notes"]))
	// Output:
	// Saved.
	// Saved.
	// ["Owls are quiet."]
}
