package vertexai

import (
	"cmp"
	"context"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hearth/hearth/internal/provider/vertexpb"
)

// defaultMemoryPage is how many memories a retrieval returns if the request gives no size.
const defaultMemoryPage = 3

// memoryService is the stand-in for Memory Bank.
type memoryService struct {
	server *Server
}

// Generations counts the GenerateMemories calls that were accepted.
func (s *Server) Generations() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.generations
}

func checkScope(parent string, scope map[string]string) error {
	if len(scope) == 0 || len(scope) > 5 {
		return invalid("a scope has 1 to 5 pairs")
	}
	for key, value := range scope {
		if strings.Contains(key+value, "*") {
			return invalid("a scope cannot hold *")
		}
	}
	return checkParent(parent, "reasoningEngines")
}

var (
	sentence    = regexp.MustCompile(`(?s)\S.*?(?:[.!?]+(?:\s|$)|\n|$)`)
	firstPerson = regexp.MustCompile(`(?i)\b(I|my)\b`)
)

// factsIn returns the sentences in which the user says "I" or "my", except questions.
func factsIn(content *vertexpb.Content) []string {
	if content.GetRole() != "user" {
		return nil
	}
	var facts []string
	for _, part := range content.GetParts() {
		for _, match := range sentence.FindAllString(part.GetText(), -1) {
			text := strings.TrimSpace(match)
			if firstPerson.MatchString(text) && !strings.HasSuffix(text, "?") {
				facts = append(facts, text)
			}
		}
	}
	return facts
}

func (m *memoryService) GenerateMemories(
	_ context.Context, r *vertexpb.GenerateMemoriesRequest,
) (*longrunningpb.Operation, error) {
	return m.beginGenerate(r, true) // The service keeps revisions by default.
}

func (m *memoryService) beginGenerate(r *vertexpb.GenerateMemoriesRequest, keepRevisions bool) (*longrunningpb.Operation, error) {
	if err := checkScope(r.GetParent(), r.GetScope()); err != nil {
		return nil, err
	}
	if len(r.GetDirectContentsSource().GetEvents()) == 0 {
		return nil, invalid("the stand-in takes only direct contents, with at least one event")
	}
	m.server.generations++
	return m.server.beginOperation(r.GetParent(), func() (proto.Message, error) { return m.generate(r, keepRevisions) }), nil
}

// generate stores a memory for each fact in the request's events. If there is no fact, it returns no response.
func (m *memoryService) generate(r *vertexpb.GenerateMemoriesRequest, keepRevisions bool) (proto.Message, error) {
	var facts []string
	for _, event := range r.GetDirectContentsSource().GetEvents() {
		if role := event.GetContent().GetRole(); role != "user" && role != "model" {
			return nil, invalid("the role %q is neither user nor model", role)
		}
		facts = append(facts, factsIn(event.GetContent())...)
	}
	if len(facts) == 0 {
		return nil, nil
	}
	response := &vertexpb.GenerateMemoriesResponse{}
	for _, fact := range facts {
		name := r.GetParent() + "/memories/" + m.server.newID()
		now := timestamppb.Now()
		memory := &vertexpb.Memory{Name: name, Fact: fact, Scope: r.GetScope(), CreateTime: now, UpdateTime: now}
		m.server.memories = append(m.server.memories, memory)
		if keepRevisions {
			m.server.addRevision(name, fact)
		}
		response.GeneratedMemories = append(response.GeneratedMemories, &vertexpb.GenerateMemoriesResponse_GeneratedMemory{
			Memory: &vertexpb.Memory{Name: name},
			Action: vertexpb.GenerateMemoriesResponse_GeneratedMemory_CREATED,
		})
	}
	return response, nil
}

func (m *memoryService) RetrieveMemories(
	_ context.Context, r *vertexpb.RetrieveMemoriesRequest,
) (*vertexpb.RetrieveMemoriesResponse, error) {
	if err := checkScope(r.GetParent(), r.GetScope()); err != nil {
		return nil, err
	}
	var hits []*vertexpb.RetrieveMemoriesResponse_RetrievedMemory
	for _, memory := range m.server.memories {
		if strings.HasPrefix(memory.GetName(), r.GetParent()+"/") && maps.Equal(memory.GetScope(), r.GetScope()) {
			hits = append(hits, &vertexpb.RetrieveMemoriesResponse_RetrievedMemory{Memory: memory})
		}
	}
	search := r.GetSimilaritySearchParams()
	if search == nil {
		paging := r.GetSimpleRetrievalParams()
		page, next, err := pageOf(hits, paging.GetPageSize(), defaultMemoryPage, paging.GetPageToken())
		if err != nil {
			return nil, err
		}
		return &vertexpb.RetrieveMemoriesResponse{RetrievedMemories: page, NextPageToken: next}, nil
	}
	if search.GetSearchQuery() == "" {
		return nil, invalid("search_query is required")
	}
	for _, hit := range hits {
		// Memory Bank reports the Euclidean distance, which for unit vectors follows from the cosine distance.
		hit.Distance = math.Sqrt(2 * distance(hit.GetMemory().GetFact(), search.GetSearchQuery()))
	}
	slices.SortStableFunc(hits, func(a, b *vertexpb.RetrieveMemoriesResponse_RetrievedMemory) int {
		return cmp.Compare(a.GetDistance(), b.GetDistance())
	})
	page, _, err := pageOf(hits, search.GetTopK(), defaultMemoryPage, "")
	if err != nil {
		return nil, err
	}
	return &vertexpb.RetrieveMemoriesResponse{RetrievedMemories: page}, nil
}

func (m *memoryService) GetMemory(_ context.Context, r *vertexpb.GetMemoryRequest) (*vertexpb.Memory, error) {
	at := slices.IndexFunc(m.server.memories, named(r.GetName()))
	if at < 0 {
		return nil, notFound(r.GetName())
	}
	return m.server.memories[at], nil
}

func named(name string) func(*vertexpb.Memory) bool {
	return func(memory *vertexpb.Memory) bool { return memory.GetName() == name }
}

func (m *memoryService) DeleteMemory(ctx context.Context, r *vertexpb.DeleteMemoryRequest) (*longrunningpb.Operation, error) {
	memory, err := m.GetMemory(ctx, &vertexpb.GetMemoryRequest{Name: r.GetName()})
	if err != nil {
		return nil, err
	}
	return m.server.beginOperation(r.GetName(), func() (proto.Message, error) {
		m.server.memories = slices.DeleteFunc(m.server.memories, named(memory.GetName()))
		m.server.reviseDeleted(memory.GetName())
		return &emptypb.Empty{}, nil
	}), nil
}
