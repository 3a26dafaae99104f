package main

// This file is the sample shop, whose orders the agent looks up.

import (
	"encoding/json"
	"net/http"
	"sync"
)

type order struct {
	Customer string `json:"customer"`
	Item     string `json:"item"`
	Status   string `json:"status"`
}

type shop struct {
	mu     sync.Mutex
	orders map[string]*order
}

func newShop() *shop {
	return &shop{orders: map[string]*order{
		"A100": {Customer: "ada", Item: "kettle", Status: "being packed"},
		"B200": {Customer: "bo", Item: "lamp", Status: "being packed"},
	}}
}

// serveOrder answers the agent's find_order. To any other customer, an order does not exist.
func (s *shop) serveOrder(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	found := s.orders[r.PathValue("order")]
	if found == nil || found.Customer != r.PathValue("customer") {
		http.Error(w, "this customer has no such order", http.StatusNotFound)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(found) // This fails only if the caller has gone.
}

// ship marks an order as shipped, and returns its customer.
func (s *shop) ship(number string) (customer string, found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	shipped := s.orders[number]
	if shipped == nil {
		return "", false
	}
	shipped.Status = "on its way"
	return shipped.Customer, true
}
