package console

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"

	"github.com/hearth/hearth/internal/app/eval/evalset"
	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/sessionstore"
)

// This file converts a conversation to an eval case, by the rules of "hearth sessions export --as-eval".
// It reads no store: the page brings what it has read from the public API.

// maxConversationBytes has room for a session with a dozen of the largest messages.
const maxConversationBytes = 256 << 20

type conversation struct {
	// Session has the events that no rewind has undone. Its id names the case.
	Session      sessionstore.Session `json:"session"`
	InitialState sessionstore.State   `json:"initialState"`
}

type evalCase struct {
	Set json.RawMessage `json:"set"`
	// Notes say what the case cannot repeat.
	Notes []string `json:"notes"`
}

// A refusal has the fields of the API's errors that the page reads.
type refusal struct {
	Error string `json:"error"`
	Code  string `json:"code"`
}

func convertToEvalCase(w http.ResponseWriter, r *http.Request) {
	converted, err := readEvalCase(http.MaxBytesReader(w, r.Body, maxConversationBytes))
	if err != nil {
		sendJSON(w, http.StatusBadRequest, refusal{Error: "No case can be made: " + err.Error() + ".", Code: "invalid_input"})
		return
	}
	sendJSON(w, http.StatusOK, converted)
}

func readEvalCase(body io.Reader) (evalCase, error) {
	data, err := io.ReadAll(body)
	if err != nil {
		return evalCase{}, err
	}
	var given conversation
	if err := jsonx.Unmarshal(data, &given); err != nil {
		return evalCase{}, err
	}
	if slices.Contains(given.Session.Events, nil) {
		return evalCase{}, errors.New("an event is null")
	}
	set, notes, err := evalset.FromSession(&given.Session, given.InitialState)
	return evalCase{Set: set, Notes: notes}, err
}
