package sessionstore

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/base/jsonx"
)

// adkEvent is an Event as ADK Python sends it.
type adkEvent struct {
	ID                 string                                      `json:"id"`
	InvocationID       string                                      `json:"invocationId"`
	Author             string                                      `json:"author"`
	Timestamp          adkTime                                     `json:"timestamp,omitzero"`
	Branch             string                                      `json:"branch,omitempty"`
	Content            *genai.Content                              `json:"content,omitempty"`
	Partial            bool                                        `json:"partial,omitempty"`
	Actions            adkActions                                  `json:"actions"`
	LongRunningToolIDs []string                                    `json:"longRunningToolIds,omitempty"`
	ErrorCode          string                                      `json:"errorCode,omitempty"`
	ErrorMessage       string                                      `json:"errorMessage,omitempty"`
	ModelVersion       string                                      `json:"modelVersion,omitempty"`
	FinishReason       genai.FinishReason                          `json:"finishReason,omitempty"`
	Usage              *genai.GenerateContentResponseUsageMetadata `json:"usageMetadata,omitempty"`
	Grounding          *genai.GroundingMetadata                    `json:"groundingMetadata,omitempty"`
	Metadata           map[string]json.RawMessage                  `json:"customMetadata,omitempty"`
}

// adkActions has no room for extensions: ADK Python refuses a key that it does not know.
type adkActions struct {
	Actions
	StateDelta State `json:"stateDelta"`
	// ADK Python always sends these, and its clients count on them.
	ArtifactDelta              map[string]int          `json:"artifactDelta"`
	RequestedAuthConfigs       struct{}                `json:"requestedAuthConfigs"`
	RequestedToolConfirmations map[string]Confirmation `json:"requestedToolConfirmations"`

	RewindBefore string         `json:"rewindBeforeInvocationId,omitempty"`
	Compaction   *adkCompaction `json:"compaction,omitempty"`
}

type adkCompaction struct {
	Start   adkTime        `json:"startTimestamp"`
	End     adkTime        `json:"endTimestamp"`
	Content *genai.Content `json:"compactedContent"`
}

func actionsOf(e *Event) adkActions {
	actions := adkActions{
		Actions: e.Actions, StateDelta: State{}, ArtifactDelta: map[string]int{},
		RequestedToolConfirmations: map[string]Confirmation{}, RewindBefore: e.RewindBefore,
	}
	maps.Copy(actions.RequestedToolConfirmations, e.Confirmations)
	for _, artifact := range e.Artifacts {
		actions.ArtifactDelta[artifact.Name] = artifact.Version
	}
	if s := e.Summary; s != nil {
		actions.Compaction = &adkCompaction{adkTime{s.From}, adkTime{s.To}, s.Content}
	}
	return actions
}

// fill sets the fields of an event that actionsOf reads, but for the delta.
func (a adkActions) fill(e *Event) {
	e.Actions, e.RewindBefore = a.Actions, a.RewindBefore
	if len(a.RequestedToolConfirmations) > 0 {
		e.Confirmations = a.RequestedToolConfirmations
	}
	for _, name := range slices.Sorted(maps.Keys(a.ArtifactDelta)) {
		e.Artifacts = append(e.Artifacts, Artifact{Name: name, Version: a.ArtifactDelta[name]})
	}
	if c := a.Compaction; c != nil {
		e.Summary = &Summary{Content: c.Content, From: c.Start.Time, To: c.End.Time}
	}
}

const (
	seqKey      = "seq"
	stateOpsKey = "stateOps"
)

// MarshalJSON writes ADK's shape. Sets go in actions.stateDelta and the other
// operations in customMetadata.stateOps; stateDelta also mirrors what those
// leave in session scope.
func (e Event) MarshalJSON() ([]byte, error) {
	out := adkEvent{
		ID: e.ID, InvocationID: e.InvocationID, Author: e.Author, Timestamp: adkTime{e.Time}, Branch: e.Branch,
		Content: e.Content, Partial: e.Partial, Actions: actionsOf(&e),
		LongRunningToolIDs: e.LongRunningToolIDs, ErrorCode: e.ErrorCode, ErrorMessage: e.ErrorMessage,
		ModelVersion: e.ModelVersion, FinishReason: e.FinishReason, Usage: e.Usage, Grounding: e.Grounding,
		Metadata: map[string]json.RawMessage{},
	}
	maps.Copy(out.Metadata, e.Metadata)
	maps.Copy(out.Actions.StateDelta, e.mirror)
	var ops Delta
	for _, op := range e.Delta {
		if op.Kind == OpSet {
			out.Actions.StateDelta[op.Key] = op.Value
		} else {
			ops = append(ops, op)
		}
	}
	var err error
	if len(ops) > 0 {
		if out.Metadata[stateOpsKey], err = jsonx.Marshal(ops); err != nil {
			return nil, err
		}
	}
	if e.Seq > 0 {
		out.Metadata[seqKey] = integerValue(e.Seq)
	}
	data, err := jsonx.Marshal(out)
	if err != nil {
		return nil, err
	}
	return jsonx.Insert(data, e.foreign)
}

// UnmarshalJSON reads an event as ADK's Python, Go or JavaScript runtime writes
// it. Members that Event has no field for are kept, and written again by MarshalJSON.
func (e *Event) UnmarshalJSON(data []byte) error {
	var in adkEvent
	foreign, err := jsonx.DecodeADK(data, &in)
	if err != nil {
		return err
	}
	*e = Event{
		ID: in.ID, InvocationID: in.InvocationID, Author: in.Author, Time: in.Timestamp.Time, Branch: in.Branch,
		Content: in.Content, Partial: in.Partial,
		LongRunningToolIDs: in.LongRunningToolIDs, ErrorCode: in.ErrorCode, ErrorMessage: in.ErrorMessage,
		ModelVersion: in.ModelVersion, FinishReason: in.FinishReason, Usage: in.Usage, Grounding: in.Grounding,
		foreign: foreign,
	}
	in.Actions.fill(e)
	var ops Delta
	if raw, ok := in.Metadata[stateOpsKey]; ok {
		if _, err := jsonx.DecodeADK(raw, &ops); err != nil {
			return fmt.Errorf("customMetadata.stateOps: %w", err)
		}
	}
	for _, op := range ops {
		if value, ok := in.Actions.StateDelta[op.Key]; ok {
			if e.mirror == nil {
				e.mirror = State{}
			}
			e.mirror[op.Key] = value
			delete(in.Actions.StateDelta, op.Key)
		}
	}
	e.Delta = slices.Concat(in.Actions.StateDelta.Delta(), ops)
	e.Seq, _ = integer(in.Metadata[seqKey])
	delete(in.Metadata, seqKey)
	delete(in.Metadata, stateOpsKey)
	if len(in.Metadata) > 0 {
		e.Metadata = in.Metadata
	}
	return nil
}

// adkTime is written as seconds since 1970, with a fraction.
type adkTime struct{ time.Time }

func (t adkTime) MarshalJSON() ([]byte, error) {
	if t.IsZero() {
		return []byte("0"), nil
	}
	return strconv.AppendFloat(nil, float64(t.UnixMicro())/1e6, 'f', 6, 64), nil
}

// millisecondsFrom is the year 5138 in seconds and 1973 in milliseconds, so a
// larger timestamp is in the milliseconds of ADK's JavaScript runtime.
const millisecondsFrom = 1e11

// fitsADK leaves out the last second, which could be rounded up to millisecondsFrom.
func fitsADK(t time.Time) bool {
	return t.IsZero() || 0 <= t.Unix() && t.Unix() < millisecondsFrom-1
}

func (t *adkTime) UnmarshalJSON(data []byte) error {
	if data[0] == '"' || data[0] == 'n' {
		return t.Time.UnmarshalJSON(data) // ADK Go's own type writes RFC 3339.
	}
	var number float64
	if err := json.Unmarshal(data, &number); err != nil {
		return err
	}
	if number >= millisecondsFrom {
		number /= 1e3
	}
	if number < 0 || number >= millisecondsFrom {
		return fmt.Errorf("%s is not a time in seconds or milliseconds since 1970", data)
	}
	t.Time = time.UnixMicro(int64(math.Round(number * 1e6))).UTC()
	return nil
}
