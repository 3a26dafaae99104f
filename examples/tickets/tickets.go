// Package tickets is a travel agent, written in Go. Its answer lands in state
// through an output key, its tools read and clear a flag, and it looks up the
// user's home airport in earlier sessions.
package tickets

import (
	"context"
	"errors"
	"fmt"

	"github.com/hearth/hearth/agent"
)

const instruction = `You find and buy plane tickets.

If the user does not say where they fly from, call load_memory to find their home
airport. Call find_flights, and offer the best flight in one sentence, on their
preferred airline if there is one. Call buy_ticket only when they say to buy.

Preferred airline: {preferred_airline?}
Ticket on screen: {best_ticket?}`

// New returns the agent.
func New(model agent.Model) agent.Agent {
	return &agent.LLM{
		Name:        "travel_agent",
		Description: "Finds and buys plane tickets.",
		Model:       model,
		Instruction: instruction,
		OutputKey:   "best_ticket",
		Tools: []agent.Tool{
			agent.NewTool("find_flights", "List the flights on a route, cheapest first.",
				findFlights, agent.Idempotent(), agent.Local()),
			agent.NewTool("buy_ticket", "Buy the ticket that is on screen.", buyTicket, agent.Local()),
			agent.LoadMemory(),
		},
	}
}

type route struct {
	From string `json:"from" jsonschema:"The airport or city of departure"`
	To   string `json:"to" jsonschema:"The destination"`
}

type flight struct {
	Airline string `json:"airline"`
	Route   string `json:"route"`
	Euros   int    `json:"euros"`
}

// findFlights has a made-up timetable, in which every airline flies every route.
func findFlights(_ context.Context, call *agent.Call, r route) ([]flight, error) {
	if err := call.State.Set("awaiting_purchase", true); err != nil {
		return nil, err
	}
	leg := fmt.Sprintf("%s to %s", r.From, r.To)
	return []flight{
		{Airline: "Tern Air", Route: leg, Euros: 120},
		{Airline: "Heron Air", Route: leg, Euros: 180},
	}, nil
}

type receipt struct {
	Ticket    string `json:"ticket"`
	Reference string `json:"reference"`
}

func buyTicket(_ context.Context, call *agent.Call, _ struct{}) (receipt, error) {
	var waiting bool
	if _, err := call.State.Get("awaiting_purchase", &waiting); err != nil {
		return receipt{}, err
	}
	if !waiting {
		return receipt{}, errors.New("no ticket is waiting to be bought")
	}
	// A real shop would be given call.Key, so that it too can tell a retry from a second order.
	bought := receipt{Reference: call.Key[:8]}
	if _, err := call.State.Get("best_ticket", &bought.Ticket); err != nil {
		return receipt{}, err
	}
	if err := call.State.Append("purchases", bought); err != nil {
		return receipt{}, err
	}
	if err := call.State.Set("awaiting_purchase", false); err != nil {
		return receipt{}, err
	}
	return bought, nil
}
