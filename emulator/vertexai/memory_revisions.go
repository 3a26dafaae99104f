// This file holds the revisions of memories, and the two REST routes that concern them.
// Google's Go client for gRPC can neither read revisions nor turn them off in GenerateMemories.

package vertexai

import (
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/hearth/hearth/internal/provider/vertexpb"
)

const (
	revisionTTL = 365 * 24 * time.Hour
	// recoveryWindow is how long revisions stay readable after their memory is deleted.
	recoveryWindow = 48 * time.Hour
)

// A memoryRevision is a memory's fact as it was after one change. No call deletes one.
type memoryRevision struct {
	Name       string    `json:"name"`
	Fact       string    `json:"fact,omitempty"`
	ExpireTime time.Time `json:"expireTime"`
}

func (r memoryRevision) isOf(memory string) bool {
	return strings.HasPrefix(r.Name, memory+"/revisions/")
}

func (s *Server) addRevision(memory, fact string) {
	name := memory + "/revisions/" + s.newID()
	s.revisions = append(s.revisions, memoryRevision{Name: name, Fact: fact, ExpireTime: s.now().Add(revisionTTL)})
}

// reviseDeleted adds the empty revision that marks a deletion, and starts the recovery window.
func (s *Server) reviseDeleted(memory string) {
	s.addRevision(memory, "")
	end := s.now().Add(recoveryWindow)
	for i, revision := range s.revisions {
		if revision.isOf(memory) && revision.ExpireTime.After(end) {
			s.revisions[i].ExpireTime = end
		}
	}
}

func (m *memoryService) addRoutes(routes *http.ServeMux) {
	const engine = "/v1/projects/{project}/locations/{location}/reasoningEngines/{engine}"
	routes.HandleFunc("POST "+engine+"/memories:generate", m.serveGenerate)
	routes.HandleFunc("GET "+engine+"/memories/{memory}/revisions", m.serveRevisions)
}

func (m *memoryService) serveGenerate(w http.ResponseWriter, r *http.Request) {
	request, disableRevisions, err := readGenerate(http.MaxBytesReader(w, r.Body, maxRequestBytes))
	if err != nil {
		writeError(w, invalid("Invalid JSON payload received: %v", err))
		return
	}
	request.Parent = strings.TrimSuffix(strings.TrimPrefix(r.URL.Path, "/v1/"), "/memories:generate")
	begun, err := m.server.call("GenerateMemories", func() (any, error) { return m.beginGenerate(request, !disableRevisions) })
	if err != nil {
		writeError(w, err)
		return
	}
	writeJSON(w, map[string]string{"name": begun.(*longrunningpb.Operation).GetName()})
}

// readGenerate reads the one field that the protocol buffer lacks, and holds the rest to the protocol buffer.
func readGenerate(body io.Reader) (request *vertexpb.GenerateMemoriesRequest, disableRevisions bool, err error) {
	var fields map[string]json.RawMessage
	if err := json.NewDecoder(body).Decode(&fields); err != nil {
		return nil, false, err
	}
	const flag = "disableMemoryRevisions"
	if value, given := fields[flag]; given {
		if err := json.Unmarshal(value, &disableRevisions); err != nil {
			return nil, false, err
		}
	}
	delete(fields, flag)
	others, err := json.Marshal(fields)
	if err != nil {
		return nil, false, err
	}
	request = &vertexpb.GenerateMemoriesRequest{}
	return request, disableRevisions, protojson.Unmarshal(others, request)
}

// serveRevisions lists a memory's revisions that have not expired, newest first.
func (m *memoryService) serveRevisions(w http.ResponseWriter, r *http.Request) {
	memory := strings.TrimSuffix(strings.TrimPrefix(r.URL.Path, "/v1/"), "/revisions")
	var found []memoryRevision
	_, err := m.server.call("ListMemoryRevisions", func() (any, error) {
		for _, revision := range slices.Backward(m.server.revisions) {
			if revision.isOf(memory) && revision.ExpireTime.After(m.server.now()) {
				found = append(found, revision)
			}
		}
		return nil, nil
	})
	if err != nil {
		writeError(w, err)
		return
	}
	writeJSON(w, map[string][]memoryRevision{"memoryRevisions": found})
}

func writeJSON[T any](w http.ResponseWriter, body map[string]T) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(body) // It fails only if the client has gone.
}
