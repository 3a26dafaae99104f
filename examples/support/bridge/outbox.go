package main

// This file takes Hearth's webhook, and posts each of the agent's answers to the chat once.

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"sync"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

type outbox struct {
	verifier *standardwebhooks.Webhook
	// chat stands for the chat platform's API.
	chat io.Writer

	mu sync.Mutex
	// posted holds the ids of the deliveries that have been dealt with.
	// Hearth may repeat one for three days, so a real receiver keeps them in its database.
	posted map[string]bool
}

// A delivery is what this program reads of Hearth's webhook.
type delivery struct {
	Type string
	Data struct{ AppName, UserID, Trigger, Answer string }
}

// text returns what to tell the customer, or "".
func (d delivery) text() string {
	customerAsked := d.Data.Trigger == ""
	switch {
	case d.Data.AppName != "support":
		return "" // One webhook serves all of a server's apps.
	case d.Type == "run.succeeded":
		return d.Data.Answer
	case d.Type == "run.failed" && customerAsked:
		return "Sorry, something went wrong. Please ask again."
	}
	return ""
}

func (out *outbox) takeDelivery(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	if err := out.verifier.Verify(body, r.Header); err != nil {
		http.Error(w, err.Error(), http.StatusUnauthorized)
		return
	}
	var news delivery
	if err := json.Unmarshal(body, &news); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	if err := out.postOnce(r.Header.Get(standardwebhooks.HeaderWebhookID), news); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	}
}

// postOnce notes the id only after the post has worked, so that Hearth's next try makes up for a failure.
func (out *outbox) postOnce(id string, news delivery) error {
	out.mu.Lock()
	defer out.mu.Unlock()
	text := news.text()
	if out.posted[id] || text == "" {
		return nil
	}
	if _, err := fmt.Fprintf(out.chat, "to %q: %q\n", news.Data.UserID, text); err != nil {
		return err
	}
	out.posted[id] = true
	return nil
}
