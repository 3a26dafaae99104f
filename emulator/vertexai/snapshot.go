// This file saves all that the stand-in stores, and restores it.

package vertexai

import (
	"encoding/json"
	"errors"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/hearth/hearth/internal/provider/vertexpb"
)

// A snapshot holds each kind of resource as the service's list response. Chunks holds the text of each of the Files.
type snapshot struct {
	LastID int
	savedSessions
	Memories, Files json.RawMessage
	Chunks          [][]string
	Revisions       []memoryRevision `json:",omitempty"`
}

// Snapshot returns the stored sessions, events, shared state, memories and files, as JSON for Restore.
func (s *Server) Snapshot() ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.finishUnattended()
	var fileList vertexpb.ListRagFilesResponse
	var chunks [][]string
	for _, file := range s.files {
		fileList.RagFiles = append(fileList.RagFiles, file.meta)
		chunks = append(chunks, file.chunks)
	}
	files, err := protojson.Marshal(&fileList)
	if err != nil {
		return nil, err
	}
	memories, err := protojson.Marshal(&vertexpb.ListMemoriesResponse{Memories: s.memories})
	if err != nil {
		return nil, err
	}
	sessions, err := s.saveSessions()
	if err != nil {
		return nil, err
	}
	return json.Marshal(snapshot{LastID: s.lastID, savedSessions: sessions, Memories: memories, Files: files, Chunks: chunks, Revisions: s.revisions})
}

// Restore replaces what is stored with a Snapshot.
func (s *Server) Restore(data []byte) error {
	var in snapshot
	if err := json.Unmarshal(data, &in); err != nil {
		return err
	}
	var memories vertexpb.ListMemoriesResponse
	if err := protojson.Unmarshal(in.Memories, &memories); err != nil {
		return err
	}
	var files vertexpb.ListRagFilesResponse
	if err := protojson.Unmarshal(in.Files, &files); err != nil {
		return err
	}
	if len(in.Chunks) != len(files.GetRagFiles()) {
		return errors.New("the snapshot's files and their chunks do not match")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	sessions, err := s.loadSessions(in.savedSessions)
	if err != nil {
		return err
	}
	s.sessionData = sessions
	s.unattended = nil
	s.lastID = in.LastID
	s.memories = memories.GetMemories()
	s.revisions = in.Revisions
	s.files = nil
	for i, meta := range files.GetRagFiles() {
		s.files = append(s.files, &ragFile{meta: meta, chunks: in.Chunks[i]})
	}
	return nil
}
