package agent

import (
	"cmp"
	"slices"

	"google.golang.org/genai"

	"github.com/hearth/hearth/sessionstore"
)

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

// citeSources gives an answer the sources of the results that led to it.
func (inv *Invocation) citeSources(answer *sessionstore.Event) {
	for _, event := range inv.run.turn.Events() {
		if event.Grounding != nil && inv.wrote(event) && len(event.Results()) > 0 {
			answer.Grounding = withSources(answer.Grounding, event.Grounding)
		}
	}
}
