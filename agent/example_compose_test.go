package agent_test

import (
	"context"
	"fmt"
	"iter"
	"log"
	"strings"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/memstore"
)

// parrot stands for a real one, such as that of package gemini.
type parrot struct{}

func (parrot) Name() string { return "parrot" }

func (parrot) Generate(_ context.Context, request *agent.ModelRequest) iter.Seq2[*agent.ModelResponse, error] {
	return func(yield func(*agent.ModelResponse, error) bool) {
		reply := genai.NewContentFromText(request.Instruction[strings.LastIndexByte(request.Instruction, '\n')+1:], genai.RoleModel)
		if len(request.Tools) > 0 && len(request.Contents) == 1 {
			reply = genai.NewContentFromFunctionCall(request.Tools[0].Name, nil, genai.RoleModel)
		}
		yield(&agent.ModelResponse{Content: reply}, nil)
	}
}

func ExampleSequence() {
	runner := &agent.Runner{
		Store: sessionstore.New(memstore.New(), sessionstore.Options{}),
		Agent: &agent.Sequence{Name: "pipeline", Agents: []agent.Agent{
			&agent.LLM{Name: "writer", Model: parrot{}, Instruction: "A draft.", OutputKey: "temp:draft"},
			&agent.LLM{Name: "editor", Model: parrot{}, Instruction: "Edited: {temp:draft}"},
		}},
	}
	request := agent.Request{Session: sessionstore.Key{App: "news", User: "u1", ID: "s1"}, CreateSession: true, Message: agent.Text("Write.")}
	for event, err := range runner.Run(context.Background(), request) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(event.Author, "said:", event.Text())
	}
	// Output:
	// writer said: A draft.
	// editor said: Edited: A draft.
}

func ExampleApprove() {
	refund := agent.NewTool("refund", "Refund the order.", func(context.Context, *agent.Call, struct{}) (string, error) {
		fmt.Println("refunding")
		return "refunded", nil
	}, agent.RequireApproval())
	runner := &agent.Runner{
		Store: sessionstore.New(memstore.New(), sessionstore.Options{}),
		Agent: &agent.LLM{Name: "clerk", Model: parrot{}, Tools: []agent.Tool{refund}},
	}
	request := agent.Request{Session: sessionstore.Key{App: "shop", User: "u1", ID: "s1"}, CreateSession: true, Message: agent.Text("Refund me.")}
	for range 2 {
		for event, err := range runner.Run(context.Background(), request) {
			if err != nil {
				log.Fatal(err)
			}
			for _, call := range event.Calls() {
				if call.Name == sessionstore.ConfirmationCall {
					fmt.Println("asked")
					request.Message = agent.Approve(call.ID, true)
				}
			}
		}
	}
	// Output:
	// asked
	// refunding
}
