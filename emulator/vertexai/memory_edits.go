// This file creates and updates single memories. Neither call merges a fact with others.

package vertexai

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"unicode/utf8"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hearth/hearth/internal/provider/vertexpb"
)

// factLimit is the length at which the service is reported to refuse a fact. Google's API definition gives none.
const factLimit = 2048

func checkFact(fact string) error {
	if fact == "" {
		return invalid("fact is required")
	}
	if utf8.RuneCountInString(fact) >= factLimit {
		return invalid("Fact length must be less than %d characters.", factLimit)
	}
	return nil
}

// checkImitated refuses the settings that the service would act on and the stand-in would not.
func checkImitated(memory *vertexpb.Memory) error {
	timesRevision := memory.GetRevisionTtl() != nil || memory.GetRevisionExpireTime() != nil
	if memory.GetExpiration() != nil || timesRevision || memory.GetStructuredContent() != nil {
		return status.Error(codes.Unimplemented, "the stand-in has no structured memories, and takes no time of expiry")
	}
	return nil
}

func (m *memoryService) CreateMemory(_ context.Context, r *vertexpb.CreateMemoryRequest) (*longrunningpb.Operation, error) {
	given := r.GetMemory()
	if err := checkScope(r.GetParent(), given.GetScope()); err != nil {
		return nil, err
	}
	if err := checkImitated(given); err != nil {
		return nil, err
	}
	if err := checkFact(given.GetFact()); err != nil {
		return nil, err
	}
	if r.GetMemoryId() != "" && !wordID.MatchString(r.GetMemoryId()) {
		return nil, invalid("memory_id must match %s", wordID)
	}
	name := r.GetParent() + "/memories/" + cmp.Or(r.GetMemoryId(), m.server.newID())
	if err := m.checkUnused(name); err != nil {
		return nil, err
	}
	return m.server.beginQuick(name, func() (proto.Message, error) { return m.create(name, given) }), nil
}

// checkUnused refuses a name that a memory has, or once had, with the code that the service is reported to use.
func (m *memoryService) checkUnused(name string) error {
	exists := slices.ContainsFunc(m.server.memories, named(name))
	// A deletion always leaves an empty revision.
	existed := slices.ContainsFunc(m.server.revisions, func(r memoryRevision) bool { return r.isOf(name) })
	if exists || existed {
		return invalid("Memory with user-provided ID '%s' already exists.", name)
	}
	return nil
}

func (m *memoryService) create(name string, given *vertexpb.Memory) (proto.Message, error) {
	if err := m.checkUnused(name); err != nil {
		return nil, err // Another operation took the name first.
	}
	memory := proto.CloneOf(given)
	memory.Name = name
	memory.CreateTime = timestamppb.Now()
	memory.UpdateTime = memory.GetCreateTime()
	// These two are input only.
	memory.RevisionExpiration = nil
	memory.RevisionLabels = nil
	m.server.memories = append(m.server.memories, memory)
	return m.written(memory, given), nil
}

func (m *memoryService) UpdateMemory(ctx context.Context, r *vertexpb.UpdateMemoryRequest) (*longrunningpb.Operation, error) {
	memory, err := m.GetMemory(ctx, &vertexpb.GetMemoryRequest{Name: r.GetMemory().GetName()})
	if err != nil {
		return nil, err
	}
	if err := checkImitated(r.GetMemory()); err != nil {
		return nil, err
	}
	// Try the change now, so that the call refuses a bad one before any operation begins.
	if _, err := updated(memory, r); err != nil {
		return nil, err
	}
	return m.server.beginQuick(memory.GetName(), func() (proto.Message, error) { return m.update(r) }), nil
}

func (m *memoryService) update(r *vertexpb.UpdateMemoryRequest) (proto.Message, error) {
	given := r.GetMemory()
	at := slices.IndexFunc(m.server.memories, named(given.GetName()))
	if at < 0 {
		return nil, notFound(given.GetName())
	}
	memory, err := updated(m.server.memories[at], r)
	if err != nil {
		return nil, err
	}
	m.server.memories[at] = memory
	return m.written(memory, given), nil
}

// updated returns a changed copy of a memory, because a reply that is being sent may still hold the original.
func updated(memory *vertexpb.Memory, r *vertexpb.UpdateMemoryRequest) (*vertexpb.Memory, error) {
	given := r.GetMemory()
	changesScope := len(given.GetScope()) > 0 && !maps.Equal(given.GetScope(), memory.GetScope())
	if changesScope {
		return nil, invalid("scope is immutable")
	}
	next := proto.CloneOf(memory)
	next.UpdateTime = timestamppb.Now()
	fields := r.GetUpdateMask().GetPaths()
	if len(fields) == 0 {
		// With no mask, Google's APIs update the fields that are set.
		next.DisplayName = cmp.Or(given.GetDisplayName(), next.GetDisplayName())
		next.Description = cmp.Or(given.GetDescription(), next.GetDescription())
		next.Fact = cmp.Or(given.GetFact(), next.GetFact())
	}
	for _, field := range fields {
		switch field {
		case "display_name":
			next.DisplayName = given.GetDisplayName()
		case "description":
			next.Description = given.GetDescription()
		case "fact":
			next.Fact = given.GetFact()
		default:
			return nil, invalid("update_mask supports display_name, description and fact, and not %q", field)
		}
	}
	return next, checkFact(next.GetFact())
}

// written keeps a revision unless the request turned that off, and returns the operation's result.
// That has only the name, because Google's Python SDK does not count on more.
func (m *memoryService) written(memory, given *vertexpb.Memory) *vertexpb.Memory {
	if !given.GetDisableMemoryRevisions() {
		m.server.addRevision(memory.GetName(), memory.GetFact())
	}
	return &vertexpb.Memory{Name: memory.GetName()}
}
