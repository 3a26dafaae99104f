package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"

	"google.golang.org/genai"

	"github.com/hearth/hearth/sessionstore"
)

// This file has the tools that Gemini runs itself, such as Google Search, and the sources that they cite.

// GoogleSearch returns the tool google_search, for Gemini. Alone, or with only URLContext, it is sent as
// Gemini's built-in tool. Some models and backends refuse that beside other tools, so in that case it is
// offered as a function, which searches in a model call of its own. Either way the sources are in Event.Grounding.
func GoogleSearch() Tool { return googleSearch() }

func googleSearch() *geminiTool {
	return newGeminiTool("google_search", "Search the web. Returns an answer and its sources.",
		"Search the web, and report what you find.", genai.Tool{GoogleSearch: &genai.GoogleSearch{}})
}

// URLContext returns the tool url_context, with which Gemini reads the pages that a message names.
// Google fetches them. It runs as GoogleSearch does.
func URLContext() Tool { return urlContext() }

func urlContext() *geminiTool {
	return newGeminiTool("url_context", "Read web pages, and answer a question about them. The query must hold their whole URLs.",
		"Read the pages that are named, and answer from them.", genai.Tool{URLContext: &genai.URLContext{}})
}

// EnterpriseWebSearch returns the tool enterprise_web_search, which searches Google's index of the
// web for regulated industries. It needs Gemini on Vertex AI, and runs as GoogleSearch does.
func EnterpriseWebSearch() Tool {
	return newGeminiTool("enterprise_web_search", "Search the web. Returns an answer and its sources.",
		"Search the web, and report what you find.", genai.Tool{EnterpriseWebSearch: &genai.EnterpriseWebSearch{}})
}

// GoogleMapsGrounding returns the tool google_maps_grounding, for Gemini. It runs as GoogleSearch does.
// The agent's Config.ToolConfig.RetrievalConfig may say where the user is.
func GoogleMapsGrounding() Tool {
	return newGeminiTool("google_maps_grounding", "Find out about places on Google Maps. Returns an answer and its sources.",
		"Search Google Maps, and report what you find.", genai.Tool{GoogleMaps: &genai.GoogleMaps{}})
}

// VertexAISearch returns a tool that searches your own documents, in a data store or an engine of Vertex AI
// Search. It needs Gemini on Vertex AI, and runs as GoogleSearch does. The name and description are
// those of its function, and may be empty. The default name is vertex_ai_search.
func VertexAISearch(name, description string, search genai.VertexAISearch) (Tool, error) {
	hasStore := search.Datastore != ""
	hasEngine := search.Engine != ""
	switch {
	case hasStore == hasEngine:
		return nil, errors.New("give either a data store or a search engine")
	case len(search.DataStoreSpecs) > 0 && !hasEngine:
		return nil, errors.New("data store specs choose among the stores of a search engine, so give one")
	case search.MaxResults != nil && *search.MaxResults < 1:
		return nil, errors.New("the maximum of results must be at least 1")
	}

	if name == "" {
		name = "vertex_ai_search"
	}
	if description == "" {
		description = "Search the documents in " + path.Base(search.Datastore+search.Engine) + ". Returns an answer and its sources."
	}
	tool := newGeminiTool(name, description,
		"Search the documents, and report what you find.", genai.Tool{Retrieval: &genai.Retrieval{VertexAISearch: &search}})
	if err := tool.function.Validate(); err != nil {
		return nil, err
	}
	return tool, nil
}

// A geminiTool is a tool that Gemini runs itself. Where Gemini would refuse it beside the
// agent's other tools, it is offered as a function that uses it in a model call of its own.
type geminiTool struct {
	builtIn  *genai.Tool
	function *Function
	// task is the instruction of the function's model call.
	task string
}

func newGeminiTool(name, description, task string, builtIn genai.Tool) *geminiTool {
	tool := &geminiTool{builtIn: &builtIn, task: task}
	tool.function = NewTool(name, description, tool.search, Idempotent(), Local())
	return tool
}

// GeminiTool returns the tool's name and built-in form, so that a program can check at its start that the agent's model accepts it.
func (t *geminiTool) GeminiTool() (name string, builtIn *genai.Tool) {
	return t.function.Name, t.builtIn
}

func (t *geminiTool) Functions(context.Context, *Turn) ([]*Function, error) {
	return []*Function{t.function}, nil
}

// searchAndRead returns the only pair of built-in tools that Gemini accepts together on every backend.
var searchAndRead = sync.OnceValue(func() []*geminiTool { return []*geminiTool{googleSearch(), urlContext()} })

// PrepareRequest replaces the request's functions with Gemini's built-in tools, if the only
// functions are this tool's, or those of searchAndRead.
func (t *geminiTool) PrepareRequest(_ context.Context, _ *Turn, request *ModelRequest) error {
	alone := []*geminiTool{t}
	pair := searchAndRead()
	switch {
	case offersOnly(request, alone):
		useBuiltIn(request, alone)
	case offersOnly(request, pair):
		useBuiltIn(request, pair)
	}
	return nil
}

// offersOnly reports whether the request's functions are those of the tools, and no others.
func offersOnly(request *ModelRequest, tools []*geminiTool) bool {
	for _, tool := range tools {
		// Compare the description too, since one of the app's own functions may have the same name.
		isTool := func(spec ToolSpec) bool {
			return spec.Name == tool.function.Name && spec.Description == tool.function.Description
		}
		if !slices.ContainsFunc(request.Tools, isTool) {
			return false
		}
	}
	return len(request.Tools) == len(tools)
}

// useBuiltIn removes the request's functions, and adds the built-in forms of the tools.
func useBuiltIn(request *ModelRequest, tools []*geminiTool) {
	request.Tools = nil
	if request.Config == nil {
		request.Config = &genai.GenerateContentConfig{}
	}
	for _, tool := range tools {
		// Clip the slice so that append copies it, since the agent's Config shares it.
		request.Config.Tools = append(slices.Clip(request.Config.Tools), tool.builtIn)
	}
}

type searchQuery struct {
	Query string `json:"query" jsonschema:"What to find out"`
}

type searchResult struct {
	Answer  string   `json:"answer"`
	Sources []source `json:"sources"`
}

// search is the tool's function. It asks the calling agent's model, with only the built-in tool on offer.
func (t *geminiTool) search(ctx context.Context, call *Call, args searchQuery) (*searchResult, error) {
	if strings.TrimSpace(args.Query) == "" {
		return nil, errors.New("bad arguments: query is empty")
	}
	if err := call.attempt.countModelCall(); err != nil {
		call.failure = err
		return nil, err
	}

	request := &ModelRequest{
		Agent:       t.function.Name,
		Instruction: identity(t.function.Name) + t.task,
		Contents:    []*genai.Content{Text(args.Query)},
		Config:      &genai.GenerateContentConfig{Tools: []*genai.Tool{t.builtIn}, ToolConfig: call.retrievalSettings()},
	}
	asked := call.askOnce(ctx, call.agent.Model, request)
	response, err := call.finishCall(ctx, asked, nil)
	if errors.Is(err, sessionstore.ErrBudget) {
		call.failure = err
	}
	if err != nil {
		return nil, privateIfFault(err)
	}
	answer := textOf(response.Content)
	if answer == "" {
		return nil, fmt.Errorf("the search gave no answer: %s", response.ErrorCode)
	}
	call.grounding = response.Grounding
	return &searchResult{Answer: answer, Sources: sourcesOf(response.Grounding)}, nil
}

// retrievalSettings returns the user's place and language from the calling agent's Config, or nil.
func (c *Call) retrievalSettings() *genai.ToolConfig {
	caller, ok := findAgent(c.inv.root, c.Agent).(*LLM)
	if !ok || caller.Config == nil {
		return nil
	}
	settings := caller.Config.ToolConfig
	if settings == nil || settings.RetrievalConfig == nil {
		return nil
	}
	return &genai.ToolConfig{RetrievalConfig: settings.RetrievalConfig}
}

// A source is a page, a place or a document, as a search's result names it to the model.
type source struct {
	Domain string `json:"domain,omitempty"`
	Title  string `json:"title,omitempty"`
	URI    string `json:"uri,omitempty"`
}

func sourcesOf(grounding *genai.GroundingMetadata) []source {
	if grounding == nil {
		return nil
	}
	var sources []source
	for _, chunk := range grounding.GroundingChunks {
		if chunk == nil {
			continue
		}
		switch {
		case chunk.Web != nil:
			sources = append(sources, source{Domain: chunk.Web.Domain, Title: chunk.Web.Title, URI: chunk.Web.URI})
		case chunk.Maps != nil:
			sources = append(sources, source{Title: chunk.Maps.Title, URI: chunk.Maps.URI})
		case chunk.RetrievedContext != nil:
			sources = append(sources, source{Title: chunk.RetrievedContext.Title, URI: chunk.RetrievedContext.URI})
		}
	}
	return sources
}

// withSources returns one text's grounding with the sources of another text added. It changes
// neither. It leaves out the other's GroundingSupports, which are offsets into that other text.
func withSources(to, from *genai.GroundingMetadata) *genai.GroundingMetadata {
	if from == nil {
		return to
	}
	var merged genai.GroundingMetadata
	if to != nil {
		merged = *to
	}
	merged.GroundingChunks = slices.Concat(merged.GroundingChunks, from.GroundingChunks)
	merged.WebSearchQueries = slices.Concat(merged.WebSearchQueries, from.WebSearchQueries)
	merged.RetrievalQueries = slices.Concat(merged.RetrievalQueries, from.RetrievalQueries)
	merged.SourceFlaggingUris = slices.Concat(merged.SourceFlaggingUris, from.SourceFlaggingUris)
	merged.SearchEntryPoint = cmp.Or(merged.SearchEntryPoint, from.SearchEntryPoint)
	merged.GoogleMapsWidgetContextToken = cmp.Or(merged.GoogleMapsWidgetContextToken, from.GoogleMapsWidgetContextToken)
	return &merged
}
