package server_test

import (
	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/server"
	"github.com/hearth/hearth/sessionstore/firestore"
)

func ExampleMain() {
	server.Main(server.Program{
		Stores: server.Stores{"firestore": firestore.Open},
		Apps: func(models agent.Models) (server.Apps, error) {
			model, err := models("gemini-3.8-flash")
			return server.Apps{"helper": &agent.LLM{Name: "helper", Model: model, Instruction: "Be brief."}}, err
		},
	})
}
