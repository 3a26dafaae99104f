package vertexai

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"cloud.google.com/go/aiplatform/apiv1beta1/aiplatformpb"
	"google.golang.org/protobuf/encoding/protojson"
)

// A snapshot has each kind of resource as the service lists it.
type snapshot struct {
	LastID                    int
	Sessions, Memories, Files json.RawMessage
	Chunks                    [][]string
}

// Snapshot returns the stored sessions, memories and files, as JSON for Restore.
func (s *Server) Snapshot() ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	out, files := snapshot{LastID: s.lastID}, &aiplatformpb.ListRagFilesResponse{}
	for _, file := range s.files {
		files.RagFiles, out.Chunks = append(files.RagFiles, file.meta), append(out.Chunks, file.chunks)
	}
	var errs [3]error
	out.Files, errs[0] = protojson.Marshal(files)
	out.Memories, errs[1] = protojson.Marshal(&aiplatformpb.ListMemoriesResponse{Memories: s.memories})
	out.Sessions, errs[2] = protojson.Marshal(&aiplatformpb.ListSessionsResponse{Sessions: slices.Collect(maps.Values(s.sessions))})
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	return json.Marshal(out)
}

// Restore replaces what is stored with a Snapshot.
func (s *Server) Restore(data []byte) error {
	var in snapshot
	var sessions aiplatformpb.ListSessionsResponse
	var memories aiplatformpb.ListMemoriesResponse
	var files aiplatformpb.ListRagFilesResponse
	if err := json.Unmarshal(data, &in); err != nil {
		return err
	}
	if err := errors.Join(protojson.Unmarshal(in.Sessions, &sessions), protojson.Unmarshal(in.Memories, &memories), protojson.Unmarshal(in.Files, &files)); err != nil {
		return err
	} else if len(in.Chunks) != len(files.GetRagFiles()) {
		return errors.New("the snapshot's files and their chunks do not match")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastID, s.memories, s.files = in.LastID, memories.GetMemories(), nil
	clear(s.sessions)
	for _, session := range sessions.GetSessions() {
		s.sessions[session.GetName()] = session
	}
	for i, meta := range files.GetRagFiles() {
		s.files = append(s.files, &ragFile{meta, in.Chunks[i]})
	}
	return nil
}
