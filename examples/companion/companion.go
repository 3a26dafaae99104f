// Package companion is an agent that remembers, written in Go. Each turn is saved
// to memory as it ends, and memories related to a new message are added to the model's request.
package companion

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/hearth/hearth/agent"
)

const instruction = `You are a friendly companion. Greet the user by name if you know it, and use
what you remember of them. Call exchange_rate for currencies, and say that its rates are samples.
Ask search_agent about recent events.

User's name: {user_name?}`

// New returns the agent.
func New(model agent.Model) agent.Agent {
	return &agent.LLM{
		Name:        "companion",
		Description: "Chats, and remembers what it is told.",
		Model:       model,
		Instruction: instruction,
		Tools: []agent.Tool{
			agent.PreloadMemory(),
			agent.NewTool("exchange_rate", "Give a sample exchange rate.", exchangeRate, agent.Idempotent(), agent.Local()),
			agent.AsTool(&agent.LLM{
				Name:        "search_agent",
				Description: "Searches the web.",
				Model:       model,
				Instruction: "Search for what is asked, and answer briefly.",
				Tools:       []agent.Tool{agent.GoogleSearch()},
			}),
		},
		AfterAgent: []agent.Callback{agent.SaveToMemory},
	}
}

type pair struct {
	From string `json:"from" jsonschema:"A currency code, such as EUR"`
	To   string `json:"to" jsonschema:"Another currency code"`
}

// perEuro holds made-up rates, so that the example needs no network.
var perEuro = map[string]float64{"EUR": 1, "USD": 1.25, "GBP": 0.8, "JPY": 160}

func exchangeRate(_ context.Context, _ *agent.Call, p pair) (float64, error) {
	from, to := perEuro[strings.ToUpper(p.From)], perEuro[strings.ToUpper(p.To)]
	if from == 0 || to == 0 {
		return 0, fmt.Errorf("the only currencies are %s", strings.Join(slices.Sorted(maps.Keys(perEuro)), ", "))
	}
	return math.Round(to/from*1e4) / 1e4, nil
}
