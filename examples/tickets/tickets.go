// Package tickets is a travel agent, written in Go. One tool puts a ticket on
// offer, and another buys it once the user has approved. The agent looks up the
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
airport. Call find_flights, and tell them its offer in one sentence. Call buy_ticket
only when they say to buy, with the ticket on screen exactly as it is written.

Ticket on screen: {best_ticket?}`

// New returns the agent.
func New(model agent.Model) agent.Agent {
	return &agent.LLM{
		Name:        "travel_agent",
		Description: "Finds and buys plane tickets.",
		Model:       model,
		Instruction: instruction,
		Tools: []agent.Tool{
			agent.NewTool("find_flights", "Find the best flight on a route, and put its ticket on screen.",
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

type fare struct {
	airline string
	euros   int
}

// fares is a made-up timetable, cheapest first, in which every airline flies every route.
var fares = []fare{{airline: "Tern Air", euros: 120}, {airline: "Heron Air", euros: 180}}

type offer struct {
	Ticket string `json:"ticket"`
}

// findFlights offers the fare of the user's preferred airline, or else the cheapest.
func findFlights(_ context.Context, call *agent.Call, r route) (offer, error) {
	var preferred string
	if _, err := call.State.Get("preferred_airline", &preferred); err != nil {
		return offer{}, err
	}
	best := fares[0]
	for _, candidate := range fares {
		if candidate.airline == preferred {
			best = candidate
		}
	}
	ticket := fmt.Sprintf("%s, %s to %s, EUR %d", best.airline, r.From, r.To, best.euros)
	if err := call.State.Set("best_ticket", ticket); err != nil {
		return offer{}, err
	}
	return offer{Ticket: ticket}, nil
}

// An order names the ticket, because an approval covers a call's arguments and not the state.
type order struct {
	Ticket string `json:"ticket" jsonschema:"The ticket on screen, exactly as it is written"`
}

type receipt struct {
	Ticket    string `json:"ticket"`
	Reference string `json:"reference"`
}

// buyTicket runs twice: once to ask, and again with the approval. The offer may have changed in between.
func buyTicket(_ context.Context, call *agent.Call, o order) (receipt, error) {
	var offered string
	if _, err := call.State.Get("best_ticket", &offered); err != nil {
		return receipt{}, err
	}
	if offered == "" {
		return receipt{}, errors.New("no ticket is waiting to be bought")
	}
	if o.Ticket != offered {
		return receipt{}, fmt.Errorf("the ticket on offer is %s", offered)
	}
	if call.Approval == nil {
		return receipt{}, agent.AskApproval("Buy " + offered + "?")
	}

	// A real shop would be given call.Key, so that it too can tell a retry from a second order.
	bought := receipt{Ticket: offered, Reference: call.Key[:8]}
	if err := call.State.Append("purchases", bought); err != nil {
		return receipt{}, err
	}
	if err := call.State.Delete("best_ticket"); err != nil {
		return receipt{}, err
	}
	return bought, nil
}
