package main

// This file takes the webhooks of the chat platform and the shipping system, and makes a run of each.
// A real platform signs its webhooks. Check that here, because Hearth trusts this program to say who the user is.

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"google.golang.org/genai"
)

// storeTimeout keeps the reply within the three seconds that a chat platform may allow.
const storeTimeout = 2500 * time.Millisecond

type inbox struct {
	hearthURL string
	shop      *shop
}

// A run is the body of a request for one.
type run struct {
	NewMessage    *genai.Content `json:"newMessage"`
	Trigger       string         `json:"trigger,omitempty"`
	CreateSession bool           `json:"createSession"`
}

func newRun(text, trigger string) run {
	return run{NewMessage: genai.NewContentFromText(text, genai.RoleUser), Trigger: trigger, CreateSession: true}
}

// takeMessage passes on what a customer wrote.
func (in *inbox) takeMessage(w http.ResponseWriter, r *http.Request) {
	var message struct{ ID, User, Text string }
	err := json.NewDecoder(r.Body).Decode(&message)
	if err != nil || message.ID == "" || message.User == "" || message.Text == "" {
		http.Error(w, "want JSON with an id, a user and a text", http.StatusBadRequest)
		return
	}
	// With the platform's id as the key, a webhook that comes twice makes one run.
	in.startRun(r.Context(), w, message.User, "chat-"+message.ID, newRun(message.Text, ""))
}

// takeShippingEvent tells the agent that an order has left the warehouse.
func (in *inbox) takeShippingEvent(w http.ResponseWriter, r *http.Request) {
	var event struct{ ID, Order string }
	err := json.NewDecoder(r.Body).Decode(&event)
	if err != nil || event.ID == "" {
		http.Error(w, "want JSON with an id and an order", http.StatusBadRequest)
		return
	}
	customer, found := in.shop.ship(event.Order)
	if !found {
		http.Error(w, "there is no such order", http.StatusNotFound)
		return
	}
	text := fmt.Sprintf("Order %s has shipped.", event.Order)
	in.startRun(r.Context(), w, customer, "shipping-"+event.ID, newRun(text, "shipping"))
}

// startRun has Hearth store a run in the customer's one session, and passes Hearth's reply on.
// So a webhook is acknowledged once its run is safe, before any model is called. After a failure, its sender tries again.
func (in *inbox) startRun(ctx context.Context, w http.ResponseWriter, customer, key string, body run) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	response, err := in.post(ctx, customer, key, body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	defer response.Body.Close()
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(response.StatusCode)
	_, _ = io.Copy(w, response.Body) // The status alone matters to the sender.
}

func (in *inbox) post(ctx context.Context, customer, key string, body run) (*http.Response, error) {
	data, err := json.Marshal(body)
	if err != nil {
		return nil, err
	}
	address := in.hearthURL + "/apps/support/users/" + url.PathEscape(customer) + "/sessions/chat/runs"
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Idempotency-Key", key)
	return http.DefaultClient.Do(request)
}
