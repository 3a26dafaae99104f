// Command bridge connects the support agent to a chat platform and a shipping system, and is also its sample shop.
// It prints what it would post to the chat. docs/support-agent.md shows how to run it.
package main

// This file reads the settings and starts the server.

import (
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

func main() {
	addr := flag.String("addr", "127.0.0.1:8070", "the address to listen on")
	hearthURL := flag.String("hearth", "http://127.0.0.1:8080", "the URL of Hearth")
	flag.Parse()

	handler, err := newHandler(*hearthURL, os.Getenv("HEARTH_WEBHOOK_SECRET"), os.Stdout)
	if err != nil {
		log.Fatal(err)
	}
	server := &http.Server{Addr: *addr, Handler: handler, ReadTimeout: 10 * time.Second}
	log.Printf("listening on %s", *addr)
	log.Fatal(server.ListenAndServe())
}

// maxBodyBytes has room for the longest answer that Hearth delivers.
const maxBodyBytes = 2 << 20

// newHandler returns all of the program's routes. It writes the agent's answers to chat.
func newHandler(hearthURL, secret string, chat io.Writer) (http.Handler, error) {
	verifier, err := standardwebhooks.NewWebhook(secret)
	if err != nil {
		return nil, fmt.Errorf("HEARTH_WEBHOOK_SECRET must be the secret that Hearth has: %w", err)
	}
	store := newShop()
	in := &inbox{hearthURL: hearthURL, shop: store}
	out := &outbox{verifier: verifier, chat: chat, posted: map[string]bool{}}

	routes := http.NewServeMux()
	routes.HandleFunc("POST /chat", in.takeMessage)
	routes.HandleFunc("POST /shipping", in.takeShippingEvent)
	routes.HandleFunc("POST /answers", out.takeDelivery)
	routes.HandleFunc("GET /customers/{customer}/orders/{order}", store.serveOrder)
	return http.MaxBytesHandler(routes, maxBodyBytes), nil
}
