package vertexai

import (
	"cmp"
	"context"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	"cloud.google.com/go/aiplatform/apiv1beta1/aiplatformpb"
	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"
)

type memoryService struct {
	aiplatformpb.UnimplementedMemoryBankServiceServer
	s *Server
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

func factsIn(content *aiplatformpb.Content) (facts []string) {
	for _, part := range content.GetParts() {
		for _, text := range sentence.FindAllString(part.GetText(), -1) {
			if text = strings.TrimSpace(text); content.GetRole() == "user" && firstPerson.MatchString(text) && !strings.HasSuffix(text, "?") {
				facts = append(facts, text)
			}
		}
	}
	return facts
}

func (m *memoryService) GenerateMemories(_ context.Context, r *aiplatformpb.GenerateMemoriesRequest) (*longrunningpb.Operation, error) {
	events := r.GetDirectContentsSource().GetEvents()
	if err := checkScope(r.GetParent(), r.GetScope()); err != nil {
		return nil, err
	} else if len(events) == 0 {
		return nil, invalid("the stand-in takes only direct contents, with at least one event")
	}
	m.s.generations++
	return m.s.begin(r.GetParent(), func() (proto.Message, error) {
		var facts []string
		for _, event := range events {
			if role := event.GetContent().GetRole(); role != "user" && role != "model" {
				return nil, invalid("the role %q is neither user nor model", role)
			}
			facts = append(facts, factsIn(event.GetContent())...)
		}
		if len(facts) == 0 {
			return nil, nil
		}
		response := &aiplatformpb.GenerateMemoriesResponse{}
		for _, fact := range facts {
			name, now := r.GetParent()+"/memories/"+m.s.newID(), timestamppb.Now()
			m.s.memories = append(m.s.memories, &aiplatformpb.Memory{Name: name, Fact: fact, Scope: r.GetScope(), CreateTime: now, UpdateTime: now})
			response.GeneratedMemories = append(response.GeneratedMemories, &aiplatformpb.GenerateMemoriesResponse_GeneratedMemory{
				Memory: &aiplatformpb.Memory{Name: name}, Action: aiplatformpb.GenerateMemoriesResponse_GeneratedMemory_CREATED,
			})
		}
		return response, nil
	}), nil
}

func (m *memoryService) RetrieveMemories(_ context.Context, r *aiplatformpb.RetrieveMemoriesRequest) (*aiplatformpb.RetrieveMemoriesResponse, error) {
	if err := checkScope(r.GetParent(), r.GetScope()); err != nil {
		return nil, err
	}
	var hits []*aiplatformpb.RetrieveMemoriesResponse_RetrievedMemory
	for _, memory := range m.s.memories {
		if strings.HasPrefix(memory.GetName(), r.GetParent()+"/") && maps.Equal(memory.GetScope(), r.GetScope()) {
			hits = append(hits, &aiplatformpb.RetrieveMemoriesResponse_RetrievedMemory{Memory: memory})
		}
	}
	search := r.GetSimilaritySearchParams()
	if search == nil {
		page, next, err := pageOf(hits, r.GetSimpleRetrievalParams().GetPageSize(), 3, r.GetSimpleRetrievalParams().GetPageToken())
		return &aiplatformpb.RetrieveMemoriesResponse{RetrievedMemories: page, NextPageToken: next}, err
	} else if search.GetSearchQuery() == "" {
		return nil, invalid("search_query is required")
	}
	for _, hit := range hits {
		hit.Distance = math.Sqrt(2 * distance(hit.GetMemory().GetFact(), search.GetSearchQuery()))
	}
	slices.SortStableFunc(hits, func(a, b *aiplatformpb.RetrieveMemoriesResponse_RetrievedMemory) int {
		return cmp.Compare(a.GetDistance(), b.GetDistance())
	})
	page, _, err := pageOf(hits, search.GetTopK(), 3, "")
	return &aiplatformpb.RetrieveMemoriesResponse{RetrievedMemories: page}, err
}

func (m *memoryService) GetMemory(_ context.Context, r *aiplatformpb.GetMemoryRequest) (*aiplatformpb.Memory, error) {
	for _, memory := range m.s.memories {
		if memory.GetName() == r.GetName() {
			return memory, nil
		}
	}
	return nil, notFound(r.GetName())
}

func (m *memoryService) DeleteMemory(ctx context.Context, r *aiplatformpb.DeleteMemoryRequest) (*longrunningpb.Operation, error) {
	memory, err := m.GetMemory(ctx, &aiplatformpb.GetMemoryRequest{Name: r.GetName()})
	if err != nil {
		return nil, err
	}
	return m.s.begin(r.GetName(), func() (proto.Message, error) {
		m.s.memories = slices.DeleteFunc(m.s.memories, func(other *aiplatformpb.Memory) bool { return other == memory })
		return &emptypb.Empty{}, nil
	}), nil
}
