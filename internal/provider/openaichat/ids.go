package openaichat

import (
	"slices"
	"strings"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/core/record"
)

// This file chooses the id that is sent with each call in a history, and with its result.

// callIDs gives each call in one chat an id that the server takes, and gives each result the id of its call.
type callIDs struct {
	// used holds every id that the chat has so far.
	used map[string]bool
	// lastMade is the latest id that was made from each stored one.
	lastMade map[string]string
	// awaited are the latest reply's calls that have no result yet.
	awaited []awaitedCall
}

type awaitedCall struct {
	call   *genai.FunctionCall
	sentID string
}

func newCallIDs() *callIDs { return &callIDs{used: map[string]bool{}, lastMade: map[string]string{}} }

func (ids *callIDs) startReply() { ids.awaited = nil }

// forCall returns the id to send for a call. ownID is the one that this server gave it, if any.
func (ids *callIDs) forCall(call *genai.FunctionCall, ownID string) string {
	id := ownID
	repeatedInReply := slices.ContainsFunc(ids.awaited, func(other awaitedCall) bool { return other.sentID == ownID })
	if ownID == "" || repeatedInReply {
		id = ids.newPlainID(call.ID)
	}
	ids.used[id] = true
	ids.awaited = append(ids.awaited, awaitedCall{call: call, sentID: id})
	return id
}

// newPlainID makes an unused id from a stored one, in the form that all servers take.
// The same history always gives the same ids, so that the start of the chat stays in the server's cache.
func (ids *callIDs) newPlainID(stored string) string {
	id, seenBefore := ids.lastMade[stored]
	if !seenBefore {
		// Older sessions have this prefix on ids that came without it.
		id = strings.TrimPrefix(stored, "call_")
	}
	for !plainID.MatchString(id) || ids.used[id] {
		id = record.Digest([]byte(id))[:plainIDLength]
	}
	ids.lastMade[stored] = id
	return id
}

// forResult returns the id that was sent for a result's call, if that call awaits a result.
func (ids *callIDs) forResult(result *genai.FunctionResponse) (id string, isAwaited bool) {
	at := slices.IndexFunc(ids.awaited, func(awaited awaitedCall) bool {
		if result.ID == "" || awaited.call.ID == "" {
			return awaited.call.Name == result.Name
		}
		return awaited.call.ID == result.ID
	})
	if at < 0 {
		return "", false
	}
	id = ids.awaited[at].sentID
	ids.awaited = slices.Delete(ids.awaited, at, at+1)
	return id, true
}
