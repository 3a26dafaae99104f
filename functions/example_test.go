package functions_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/functions"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/memstore"
)

func ExampleNew() {
	handler, err := functions.New(functions.Config{
		Apps:  map[string]agent.Agent{"pipeline": &agent.Sequence{Name: "steps"}},
		Store: sessionstore.New(memstore.New(), sessionstore.Options{}),
	})
	if err != nil {
		log.Fatal(err)
	}
	mux := http.NewServeMux()
	mux.Handle("/agents/", http.StripPrefix("/agents", handler))

	response := httptest.NewRecorder()
	mux.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "http://localhost/agents/list-apps", nil))
	fmt.Println(response.Body)
	// Output: ["pipeline"]
}
