// This file saves and restores the data of Vertex AI Sessions.

package vertexai

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/hearth/hearth/internal/provider/vertexpb"
)

// sessionData is all that the service stores.
type sessionData struct {
	sessions map[string]*session
	shared   map[scope]state
	// retired holds the names of deleted sessions whose id was a chosen number, which cannot be used again.
	retired map[string]bool
}

func newSessionData() sessionData {
	return sessionData{sessions: map[string]*session{}, shared: map[scope]state{}, retired: map[string]bool{}}
}

// savedSessions is the part of a snapshot for Sessions. An older snapshot has only the first field.
type savedSessions struct {
	Sessions json.RawMessage
	// Events holds a list response for each session's name.
	Events  map[string]json.RawMessage `json:",omitempty"`
	Shared  []savedState               `json:",omitempty"`
	Retired map[string]bool            `json:",omitempty"`
}

type savedState struct {
	Scope scope
	State *structpb.Struct
}

func (s *Server) saveSessions() (savedSessions, error) {
	saved := savedSessions{Events: map[string]json.RawMessage{}, Retired: s.retired}
	var list vertexpb.ListSessionsResponse
	for _, name := range slices.Sorted(maps.Keys(s.sessions)) {
		found := s.live(name)
		if found == nil {
			continue
		}
		list.Sessions = append(list.Sessions, found.with(found.state))
		var events vertexpb.ListEventsResponse
		for _, e := range found.events {
			events.SessionEvents = append(events.SessionEvents, e.body)
		}
		data, err := protojson.Marshal(&events)
		if err != nil {
			return savedSessions{}, err
		}
		saved.Events[name] = data
	}
	for owners, values := range s.shared {
		saved.Shared = append(saved.Shared, savedState{Scope: owners, State: values.asStruct()})
	}
	var err error
	saved.Sessions, err = protojson.Marshal(&list)
	return saved, err
}

// loadSessions reverses saveSessions. A session with no expiry gets the default, from now.
func (s *Server) loadSessions(saved savedSessions) (sessionData, error) {
	var list vertexpb.ListSessionsResponse
	if err := protojson.Unmarshal(saved.Sessions, &list); err != nil {
		return sessionData{}, err
	}
	data := newSessionData()
	for _, meta := range list.GetSessions() {
		loaded := &session{meta: meta, state: stateOf(meta.GetSessionState())}
		meta.SessionState = nil
		if meta.GetExpireTime() == nil {
			meta.Expiration = expiresAt(s.now().Add(defaultTTL))
		}
		data.sessions[meta.GetName()] = loaded
	}
	for name, text := range saved.Events {
		var events vertexpb.ListEventsResponse
		if err := protojson.Unmarshal(text, &events); err != nil {
			return sessionData{}, err
		}
		owner := data.sessions[name]
		if owner == nil {
			return sessionData{}, fmt.Errorf("the snapshot has the events of %s, but not the session", name)
		}
		for _, body := range events.GetSessionEvents() {
			owner.insert(body)
		}
	}
	for _, shared := range saved.Shared {
		data.shared[shared.Scope] = stateOf(shared.State)
	}
	maps.Copy(data.retired, saved.Retired)
	return data, nil
}
