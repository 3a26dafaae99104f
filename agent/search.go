package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/genai"

	"github.com/hearth/hearth/sessionstore"
)

const searchName = "google_search"

// GoogleSearch returns the tool google_search, for Gemini. Alone, it is Gemini's own
// tool. Not every model and backend takes that beside functions, so there it is a function
// that searches in a model call of its own. Either way the sources are in Event.Grounding.
func GoogleSearch() Tool {
	return googleSearch{NewTool(searchName, "Search the web. Returns an answer and its sources.", search, Idempotent())}
}

type googleSearch struct{ function *Function }

func (s googleSearch) Functions(context.Context, *Turn) ([]*Function, error) {
	return []*Function{s.function}, nil
}

func (googleSearch) PrepareRequest(_ context.Context, _ *Turn, request *ModelRequest) error {
	if len(request.Tools) == 1 {
		request.Tools, request.Config = nil, cmp.Or(request.Config, &genai.GenerateContentConfig{})
		request.Config.Tools = append(slices.Clip(request.Config.Tools), &genai.Tool{GoogleSearch: &genai.GoogleSearch{}})
	}
	return nil
}

type searchQuery struct {
	Query string `json:"query" jsonschema:"What to find out"`
}

type searchResult struct {
	Answer  string                     `json:"answer"`
	Sources []*genai.GroundingChunkWeb `json:"sources"`
}

func search(ctx context.Context, call *Call, q searchQuery) (result searchResult, err error) {
	if strings.TrimSpace(q.Query) == "" {
		return result, errors.New("bad arguments: query is empty")
	}
	if call.failure = call.run.countModelCall(); call.failure != nil {
		return result, call.failure
	}
	response, err := askOnce(ctx, call.model, &ModelRequest{
		Agent: searchName, Instruction: identity(searchName) + "Search the web, and report what you find.", Contents: []*genai.Content{Text(q.Query)},
		Config: &genai.GenerateContentConfig{Tools: []*genai.Tool{{GoogleSearch: &genai.GoogleSearch{}}}},
	})
	if err != nil {
		return result, err
	}
	if result.Answer = textOf(response.Content); result.Answer == "" {
		return result, fmt.Errorf("the search gave no answer: %s", response.ErrorCode)
	}
	if call.grounding = response.Grounding; call.grounding != nil {
		for _, chunk := range call.grounding.GroundingChunks {
			if chunk != nil && chunk.Web != nil {
				result.Sources = append(result.Sources, chunk.Web)
			}
		}
	}
	return result, nil
}

// withSources adds another text's sources. It leaves out the supports, which point into that text.
func withSources(to, from *genai.GroundingMetadata) *genai.GroundingMetadata {
	if from == nil {
		return to
	}
	merged := *cmp.Or(to, &genai.GroundingMetadata{})
	merged.GroundingChunks = slices.Concat(merged.GroundingChunks, from.GroundingChunks)
	merged.WebSearchQueries = slices.Concat(merged.WebSearchQueries, from.WebSearchQueries)
	merged.SearchEntryPoint = cmp.Or(merged.SearchEntryPoint, from.SearchEntryPoint)
	return &merged
}

// citeSources gives an answer the sources of the results that led to it.
func (inv *Invocation) citeSources(answer *sessionstore.Event) {
	for _, event := range inv.run.turn.Events() {
		if event.Grounding != nil && event.Author == inv.Agent && event.Branch == inv.branch && len(event.Results()) > 0 {
			answer.Grounding = withSources(answer.Grounding, event.Grounding)
		}
	}
}
