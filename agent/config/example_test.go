package config_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http/httptest"
	"os"
	"time"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/config"
	"github.com/hearth/hearth/agent/gemini"
	"github.com/hearth/hearth/agent/openai"
	"github.com/hearth/hearth/agent/tools"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/memstore"
)

// docs/agents.md quotes this example.
func Example() {
	ctx := context.Background()

	type Item struct {
		Name  string `json:"name" jsonschema:"What to buy."`
		Count int    `json:"count,omitempty"`
	}
	addItem := agent.NewTool("add_item", "Put an item in the cart.",
		func(_ context.Context, call *agent.Call, item Item) (string, error) {
			return "added", call.State.Append("cart", item)
		}, agent.Idempotent())

	checkOpen := func(_ context.Context, call *agent.Call) (map[string]any, error) {
		var closed bool
		if _, err := call.State.Get("app:closed", &closed); err != nil {
			return nil, err
		}
		if closed {
			return nil, errors.New("the shop is closed")
		}
		return nil, nil // The tool runs.
	}

	client, err := gemini.NewClient(ctx, gemini.Config{}) // reads GOOGLE_API_KEY
	if err != nil {
		log.Fatal(err)
	}
	model, err := client.Model("gemini-3.8-flash")
	if err != nil {
		log.Fatal(err)
	}
	runner := &agent.Runner{
		Store: sessionstore.New(memstore.New(), sessionstore.Options{}),
		Agent: &agent.LLM{
			Name: "shopper", Model: model, Instruction: "Help {user:name?} shop. The cart: {cart?}",
			Tools: []agent.Tool{addItem, tools.Calculator()},
		},
	}
	request := agent.Request{
		Session: sessionstore.Key{App: "shop", User: "u1", ID: "s1"}, CreateSession: true,
		Message: agent.Text("Two lamps, please."),
	}
	for event, err := range runner.Run(ctx, request) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Print(event.Text())
	}

	refund := agent.NewTool("refund", "Refund an order.",
		func(_ context.Context, call *agent.Call, order struct{ Euros int64 }) (string, error) {
			if order.Euros > 100 && call.Approval == nil {
				return "", agent.AskApproval("Refund over EUR 100?")
			}
			return "refunded", call.State.Add("refunded", order.Euros)
		})
	type Quote struct{ Euros int }
	quoter := &agent.LLM{
		Name: "quoter", Model: model, OutputSchema: agent.SchemaFor[Quote](), OutputKey: "quote",
		InstructionFunc: func(context.Context, *agent.Turn) (string, error) {
			return "Quote at the rates of a " + time.Now().Weekday().String(), nil
		},
	}
	fmt.Println(refund.Validate(), agent.Validate(greeter{quoter}))

	apps, err := config.Loader{
		Models: client.Models(), Dir: "agents",
		Tools:               map[string]agent.Tool{"add_item": addItem},
		BeforeToolCallbacks: map[string]agent.BeforeToolCallback{"check_open": checkOpen},
	}.Load(os.DirFS("agents"))
	fmt.Println(len(apps), err)
}

type greeter struct{ next agent.Agent }

func (g greeter) Describe() agent.Info {
	return agent.Info{Name: "greeter", SubAgents: []agent.Agent{g.next}}
}

func (g greeter) Run(ctx context.Context, inv *agent.Invocation) error {
	hello := &sessionstore.Event{Content: genai.NewContentFromText("One moment.", genai.RoleModel)}
	if err := inv.Emit(ctx, hello); err != nil {
		return err
	}
	return inv.Run(ctx, g.next)
}

// docs/agents.md quotes this example.
func Example_replyBeforeTheSummary() {
	ctx := context.Background()
	var runner *agent.Runner
	var request agent.Request

	waitForSummary := func() {}
	request.Summarizing = func(wait func()) { waitForSummary = wait }
	for event, err := range runner.Run(ctx, request) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Print(event.Text())
	}
	// End the reply here.
	waitForSummary()
}

// docs/gemini.md quotes this example.
func Example_gemini() {
	ctx := context.Background()

	model, err := gemini.New(ctx, "gemini-3.8-flash", gemini.Config{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(model.Name())
}

// docs/gemini.md quotes this example.
func Example_refusals() {
	server := scripted.New()
	server.Refuse(scripted.VertexSchemas(), scripted.RefInResponse(), scripted.RequestSize(20<<20))
	server.BindSignatures(true)
	server.Inject(scripted.Fault{Status: 429, RetryAfter: 25 * time.Second, Times: 1})
}

// docs/openai.md quotes this example.
func Example_dialect() {
	standIn := scripted.New()
	server := httptest.NewServer(standIn.Chat(scripted.Mistral))
	defer server.Close()
	model, err := openai.New("small", openai.Config{BaseURL: server.URL, APIKey: "any"})
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(model.Name())
	// Output: openai/small
}
