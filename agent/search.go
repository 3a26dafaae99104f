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
)

// GoogleSearch returns the tool google_search, for Gemini. Alone, or with URLContext, it is Gemini's
// own tool. Not every model and backend takes that beside other tools, so there it is a function
// that searches in a model call of its own. Either way the sources are in Event.Grounding.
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
// those of its function, and may be empty. The name is then vertex_ai_search.
func VertexAISearch(name, description string, search genai.VertexAISearch) (Tool, error) {
	switch {
	case (search.Datastore == "") == (search.Engine == ""):
		return nil, errors.New("give either a data store or a search engine")
	case len(search.DataStoreSpecs) > 0 && search.Engine == "":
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
	tool.function = NewTool(name, description, tool.search, Idempotent())
	return tool
}

// GeminiTool lets a check at start ask whether the agent's model takes the tool.
func (t *geminiTool) GeminiTool() (name string, builtIn *genai.Tool) {
	return t.function.Name, t.builtIn
}

func (t *geminiTool) Functions(context.Context, *Turn) ([]*Function, error) {
	return []*Function{t.function}, nil
}

// searchAndRead is the one pair that Gemini takes together on every backend.
var searchAndRead = sync.OnceValue(func() []*geminiTool { return []*geminiTool{googleSearch(), urlContext()} })

// PrepareRequest puts Gemini's own tools in the place of the request's functions, if that leaves no function.
func (t *geminiTool) PrepareRequest(_ context.Context, _ *Turn, request *ModelRequest) error {
	for _, tools := range [][]*geminiTool{{t}, searchAndRead()} {
		if offersOnly(request, tools) {
			useBuiltIn(request, tools)
			break
		}
	}
	return nil
}

// offersOnly reports whether the request's functions are those of the tools, and no others.
func offersOnly(request *ModelRequest, tools []*geminiTool) bool {
	for _, tool := range tools {
		// A user's function may have the same name.
		isTool := func(spec ToolSpec) bool {
			return spec.Name == tool.function.Name && spec.Description == tool.function.Description
		}
		if !slices.ContainsFunc(request.Tools, isTool) {
			return false
		}
	}
	return len(request.Tools) == len(tools)
}

func useBuiltIn(request *ModelRequest, tools []*geminiTool) {
	request.Tools = nil
	if request.Config == nil {
		request.Config = &genai.GenerateContentConfig{}
	}
	for _, tool := range tools {
		// The slice is shared with the agent's Config.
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

// search is the tool's function.
func (t *geminiTool) search(ctx context.Context, call *Call, args searchQuery) (*searchResult, error) {
	if strings.TrimSpace(args.Query) == "" {
		return nil, errors.New("bad arguments: query is empty")
	}
	if err := call.attempt.countModelCall(); err != nil {
		call.failure = err
		return nil, err
	}
	response, err := askOnce(ctx, call.agent.Model, &ModelRequest{
		Agent:       t.function.Name,
		Instruction: identity(t.function.Name) + t.task,
		Contents:    []*genai.Content{Text(args.Query)},
		Config:      &genai.GenerateContentConfig{Tools: []*genai.Tool{t.builtIn}, ToolConfig: call.retrievalSettings()},
	})
	if err != nil {
		return nil, err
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
	line := pathTo(c.inv.root, c.Agent)
	if line == nil {
		return nil
	}
	caller, ok := line[len(line)-1].(*LLM)
	if !ok || caller.Config == nil || caller.Config.ToolConfig == nil || caller.Config.ToolConfig.RetrievalConfig == nil {
		return nil
	}
	return &genai.ToolConfig{RetrievalConfig: caller.Config.ToolConfig.RetrievalConfig}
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
		switch {
		case chunk == nil:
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

// withSources adds another text's sources. It leaves out the supports, which point into that text.
func withSources(to, from *genai.GroundingMetadata) *genai.GroundingMetadata {
	if from == nil {
		return to
	}
	merged := *cmp.Or(to, &genai.GroundingMetadata{})
	merged.GroundingChunks = slices.Concat(merged.GroundingChunks, from.GroundingChunks)
	merged.WebSearchQueries = slices.Concat(merged.WebSearchQueries, from.WebSearchQueries)
	merged.RetrievalQueries = slices.Concat(merged.RetrievalQueries, from.RetrievalQueries)
	merged.SourceFlaggingUris = slices.Concat(merged.SourceFlaggingUris, from.SourceFlaggingUris)
	merged.SearchEntryPoint = cmp.Or(merged.SearchEntryPoint, from.SearchEntryPoint)
	merged.GoogleMapsWidgetContextToken = cmp.Or(merged.GoogleMapsWidgetContextToken, from.GoogleMapsWidgetContextToken)
	return &merged
}
