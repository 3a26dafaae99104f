package scripted

import (
	"fmt"

	"google.golang.org/genai"
)

const (
	placeholderTitle = "Placeholder source"
	placeholderURI   = "https://example.com/"
)

// A builtInTool is one that Gemini runs itself.
type builtInTool struct {
	name string
	// action completes "The scripted model cannot".
	action string
	// source is the placeholder that the reply cites.
	source *genai.GroundingChunk
	// searchesWeb means that the reply lists its queries.
	searchesWeb bool
}

// builtInTool returns the first of Gemini's own tools that the request has, or nil.
func (r *Request) builtInTool() *builtInTool {
	page := &genai.GroundingChunk{Web: &genai.GroundingChunkWeb{Title: placeholderTitle, URI: placeholderURI}}
	place := &genai.GroundingChunk{Maps: &genai.GroundingChunkMaps{Title: placeholderTitle, URI: placeholderURI}}
	document := &genai.GroundingChunk{
		RetrievedContext: &genai.GroundingChunkRetrievedContext{Title: placeholderTitle, URI: placeholderURI},
	}
	for _, tool := range r.Tools {
		if tool == nil {
			continue
		}
		switch {
		case tool.GoogleSearch != nil:
			return &builtInTool{name: "google_search", action: "search the web", source: page, searchesWeb: true}
		case tool.EnterpriseWebSearch != nil:
			return &builtInTool{name: "enterprise_web_search", action: "search the web", source: page, searchesWeb: true}
		case tool.URLContext != nil:
			return &builtInTool{name: "url_context", action: "read web pages", source: page}
		case tool.GoogleMaps != nil:
			return &builtInTool{name: "google_maps", action: "search maps", source: place}
		case tool.Retrieval != nil && tool.Retrieval.VertexAISearch != nil:
			return &builtInTool{name: "vertex_ai_search", action: "search a data store", source: document}
		}
	}
	return nil
}

func (t *builtInTool) placeholder(request *Request) *Reply {
	grounding := &genai.GroundingMetadata{GroundingChunks: []*genai.GroundingChunk{t.source}}
	if t.searchesWeb {
		grounding.WebSearchQueries = []string{request.User}
	}
	return &Reply{
		Text:      fmt.Sprintf("The scripted model cannot %s for “%s”, so this is a placeholder.", t.action, request.User),
		Grounding: grounding,
	}
}
