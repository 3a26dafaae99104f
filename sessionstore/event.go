package sessionstore

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/core/branch"
	"github.com/hearth/hearth/internal/core/conversation"
)

// This file has Event, and its JSON form, which is ADK's.

// The authors that are not agents.
const (
	// UserAuthor writes the user's messages, and changes made from outside a turn. It is "user".
	UserAuthor = conversation.UserAuthor
	// SystemAuthor writes the events that say why a turn ended early.
	SystemAuthor = "system"
)

// Values of Event.ErrorCode that a Store writes.
const (
	// CodeCancelled ends a turn that was cancelled.
	CodeCancelled = "CANCELLED"
	// CodeInterrupted ends a turn that gave way to a newer message, or stopped midway and was not resumed before the next.
	CodeInterrupted = "INTERRUPTED"
	// CodeBudget ends a turn, or fails a run, whose user has no tokens left today.
	CodeBudget = "BUDGET_EXCEEDED"
)

// An Event is one entry in a session's log: a message, a tool call or result, a
// change of state, or several of these. As JSON it has the shape of ADK's Event.
//
// Numbers in the arguments and results of calls come back as json.Number.
type Event struct {
	// ID is unique in the session. A Store fills it in if it is empty.
	ID string `json:"-"`
	// Seq is the event's place in the log, from 1. A Store sets it.
	Seq int64 `json:"-"`
	// Time is kept to the microsecond. A Store fills it in if it is zero.
	Time time.Time `json:"-"`
	// InvocationID is shared by the events of one turn.
	InvocationID string `json:"-"`
	// Partial marks a piece of a streamed reply, which is shown and never stored.
	Partial bool `json:"-"`

	// Author is UserAuthor, SystemAuthor or the name of an agent.
	Author string `json:"author"`
	// Branch is a dotted path that keeps the histories of parallel agents apart.
	Branch  string         `json:"branch,omitempty"`
	Content *genai.Content `json:"content,omitempty"`
	// Delta is the event's change to the state. Its temp: keys are never stored.
	Delta   Delta   `json:"delta,omitempty"`
	Actions Actions `json:"actions,omitzero"`
	// Artifacts are saved with the event.
	Artifacts []Artifact `json:"-"`
	// RewindBefore is set on the event that Rewind appends, and Summary on that of Turn.Summarize. Only an import can give either.
	RewindBefore string   `json:"rewindBefore,omitempty"`
	Summary      *Summary `json:"summary,omitempty"`
	// Confirmations holds, by the id of each call that waits for approval, what the user is asked.
	Confirmations map[string]Confirmation `json:"confirmations,omitempty"`
	// LongRunningToolIDs lists the calls that the client will answer in a later turn.
	LongRunningToolIDs []string `json:"longRunningToolIds,omitempty"`

	ErrorCode    string `json:"errorCode,omitempty"`
	ErrorMessage string `json:"errorMessage,omitempty"`

	ModelVersion string                                      `json:"modelVersion,omitempty"`
	FinishReason genai.FinishReason                          `json:"finishReason,omitempty"`
	Usage        *genai.GenerateContentResponseUsageMetadata `json:"usage,omitempty"`
	Grounding    *genai.GroundingMetadata                    `json:"grounding,omitempty"`

	// Metadata is ADK's customMetadata. The keys "seq" and "stateOps" are reserved.
	Metadata map[string]json.RawMessage `json:"metadata,omitempty"`

	// mirror holds what the adds, appends and deletes left in session scope, for ADK's clients. An event that is read back may lack a long value.
	mirror State
	// foreign holds the members of an imported event that Hearth has no field for.
	foreign []jsonx.Member
}

// Actions are an event's effects on the flow of its turn.
type Actions struct {
	// TransferToAgent names the agent that takes over.
	TransferToAgent string `json:"transferToAgent,omitempty"`
	// Escalate ends the loop that the agent runs in.
	Escalate bool `json:"escalate,omitempty"`
	// SkipSummarization makes a tool's result the agent's last word.
	SkipSummarization bool `json:"skipSummarization,omitempty"`
}

// A Confirmation is the question, and later the answer, about a call that needs approval.
type Confirmation struct {
	Hint      string          `json:"hint"`
	Confirmed bool            `json:"confirmed"`
	Payload   json.RawMessage `json:"payload,omitempty"`

	// ADK's shape has no place for the fields below, which are set on an answer.

	// Staff says that the question was for staff, and that staff answered it.
	Staff bool `json:"-"`
	// By is the id of whoever answered, if that is known.
	By string `json:"-"`
	// Reason is what they gave with their answer. It may be empty.
	Reason string `json:"-"`
}

// Text joins the event's text parts, without thoughts.
func (e *Event) Text() string {
	var text strings.Builder
	for _, part := range e.parts() {
		if part != nil && !part.Thought {
			text.WriteString(part.Text)
		}
	}
	return text.String()
}

// Calls returns the tool calls that the event makes.
func (e *Event) Calls() []*genai.FunctionCall {
	var calls []*genai.FunctionCall
	for _, part := range e.parts() {
		if part != nil && part.FunctionCall != nil {
			calls = append(calls, part.FunctionCall)
		}
	}
	return calls
}

// Results returns the tool results that the event carries.
func (e *Event) Results() []*genai.FunctionResponse {
	var results []*genai.FunctionResponse
	for _, part := range e.parts() {
		if part != nil && part.FunctionResponse != nil {
			results = append(results, part.FunctionResponse)
		}
	}
	return results
}

// Final reports whether the event is an agent's answer, and not a step toward one.
func (e *Event) Final() bool {
	waitsForClient := len(e.LongRunningToolIDs) > 0
	switch {
	case waitsForClient:
		return true
	case e.InTool():
		return false
	case e.Actions.SkipSummarization:
		return true
	}
	usesTools := len(e.Calls()) > 0 || len(e.Results()) > 0
	return !e.Partial && e.Author != UserAuthor && len(e.parts()) > 0 && !usesTools
}

// InTool reports whether the event comes from an agent that runs as another agent's tool. Such an event is not said to the user.
func (e *Event) InTool() bool { return branch.ToolScope(e.Branch) != "" }

// Trigger returns the name of the system that sent a message, or "" if the user did.
func (e *Event) Trigger() string {
	var name string
	if e.Author == UserAuthor && e.Metadata[conversation.TriggerKey] != nil {
		_ = json.Unmarshal(e.Metadata[conversation.TriggerKey], &name) // An imported event may use the key for something else.
	}
	return name
}

func (e *Event) setMetadata(key string, value json.RawMessage) {
	if e.Metadata == nil {
		e.Metadata = map[string]json.RawMessage{}
	}
	e.Metadata[key] = value
}

func (e *Event) parts() []*genai.Part {
	if e.Content == nil {
		return nil
	}
	return e.Content.Parts
}

// opensTurn reports whether the event is a message from the user.
func (e *Event) opensTurn() bool { return conversation.OpensTurn(e.Author, e.Content) }

// In returns a copy of the event that holds state of the given scopes only. It filters the Delta. It also filters the
// Metadata and the unknown members that an import brought, because other runtimes keep state there. The Content is shared.
func (e *Event) In(scopes ...Scope) *Event {
	filter := scopeFilter(scopes)
	filtered := *e
	filtered.Delta = e.Delta.In(scopes...)
	if e.mirror != nil {
		filtered.mirror = e.mirror.In(scopes...)
	}
	filtered.Metadata = maps.Clone(e.Metadata)
	for name, value := range e.Metadata {
		if filter.drops(name) {
			delete(filtered.Metadata, name)
		} else {
			filtered.Metadata[name] = filter.applyToJSON(value)
		}
	}
	filtered.foreign = nil
	for _, member := range e.foreign {
		if slices.ContainsFunc(member.Path, filter.drops) {
			continue
		}
		member.Value = filter.applyToJSON(member.Value)
		filtered.foreign = append(filtered.foreign, member)
	}
	return &filtered
}

// A scopeFilter lists the scopes to keep, in JSON of any shape.
type scopeFilter []Scope

// drops reports whether a name has the prefix of a scope that is not kept. A name with no prefix stays: it may be no state key at all.
func (f scopeFilter) drops(name string) bool {
	scope := ScopeOf(name)
	return scope != SessionScope && !slices.Contains(f, scope)
}

// applyToJSON returns data itself if it has nothing to drop, and null if it is not JSON.
func (f scopeFilter) applyToJSON(data json.RawMessage) json.RawMessage {
	var value any
	if err := jsonx.Unmarshal(data, &value); err != nil {
		return json.RawMessage("null")
	}
	changed := f.prune(value)
	if !changed {
		return data
	}
	pruned, _ := jsonx.Marshal(value) // It was JSON a moment ago.
	return pruned
}

// prune edits decoded JSON at any depth, and reports whether it changed anything.
// It removes each member whose name is a dropped key, and the value of each Op on such a key.
func (f scopeFilter) prune(value any) (changed bool) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			changed = f.prune(item) || changed
		}
	case map[string]any:
		if key, ok := value["key"].(string); ok && f.drops(key) {
			delete(value, "value")
			changed = true
		}
		for name, member := range value {
			if f.drops(name) {
				delete(value, name)
				changed = true
				continue
			}
			changed = f.prune(member) || changed
		}
	}
	return changed
}

// ADK's JSON. This is the shape that clients see. The stored shape is eventBody's.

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

// actionsOf returns an event's actions, with an empty StateDelta.
func actionsOf(e *Event) adkActions {
	actions := adkActions{
		Actions:                    e.Actions,
		StateDelta:                 State{},
		ArtifactDelta:              map[string]int{},
		RequestedToolConfirmations: map[string]Confirmation{},
		RewindBefore:               e.RewindBefore,
	}
	maps.Copy(actions.RequestedToolConfirmations, e.Confirmations)
	for _, artifact := range e.Artifacts {
		actions.ArtifactDelta[artifact.Name] = artifact.Version
	}
	if summary := e.Summary; summary != nil {
		actions.Compaction = &adkCompaction{Start: adkTime{summary.From}, End: adkTime{summary.To}, Content: summary.Content}
	}
	return actions
}

// fill is the reverse of actionsOf.
func (a adkActions) fill(e *Event) {
	e.Actions = a.Actions
	e.RewindBefore = a.RewindBefore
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

// The keys of customMetadata that carry what ADK's shape has no place for.
const (
	seqKey      = "seq"
	stateOpsKey = "stateOps"
)

// MarshalJSON writes ADK's shape. Sets go in actions.stateDelta and the other
// operations in customMetadata.stateOps; stateDelta also mirrors what those
// leave in session scope.
func (e Event) MarshalJSON() ([]byte, error) {
	out := adkEvent{
		ID:                 e.ID,
		InvocationID:       e.InvocationID,
		Author:             e.Author,
		Timestamp:          adkTime{e.Time},
		Branch:             e.Branch,
		Content:            e.Content,
		Partial:            e.Partial,
		Actions:            actionsOf(&e),
		LongRunningToolIDs: e.LongRunningToolIDs,
		ErrorCode:          e.ErrorCode,
		ErrorMessage:       e.ErrorMessage,
		ModelVersion:       e.ModelVersion,
		FinishReason:       e.FinishReason,
		Usage:              e.Usage,
		Grounding:          e.Grounding,
		Metadata:           map[string]json.RawMessage{},
	}
	maps.Copy(out.Metadata, e.Metadata)
	if e.Seq > 0 {
		out.Metadata[seqKey] = integerValue(e.Seq)
	}
	if err := out.setDelta(e.Delta, e.mirror); err != nil {
		return nil, err
	}
	data, err := jsonx.Marshal(out)
	if err != nil {
		return nil, err
	}
	return jsonx.Insert(data, e.foreign)
}

// setDelta splits a delta between stateDelta and stateOps.
func (a *adkEvent) setDelta(delta Delta, mirror State) error {
	maps.Copy(a.Actions.StateDelta, mirror)
	var ops Delta
	for _, op := range delta {
		if op.Kind == OpSet {
			a.Actions.StateDelta[op.Key] = op.Value
		} else {
			ops = append(ops, op)
		}
	}
	if len(ops) == 0 {
		return nil
	}
	encoded, err := jsonx.Marshal(ops)
	if err != nil {
		return err
	}
	a.Metadata[stateOpsKey] = encoded
	return nil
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
		ID:                 in.ID,
		InvocationID:       in.InvocationID,
		Author:             in.Author,
		Time:               in.Timestamp.Time,
		Branch:             in.Branch,
		Content:            in.Content,
		Partial:            in.Partial,
		LongRunningToolIDs: in.LongRunningToolIDs,
		ErrorCode:          in.ErrorCode,
		ErrorMessage:       in.ErrorMessage,
		ModelVersion:       in.ModelVersion,
		FinishReason:       in.FinishReason,
		Usage:              in.Usage,
		Grounding:          in.Grounding,
		foreign:            foreign,
	}
	in.Actions.fill(e)
	e.Delta, e.mirror, err = in.takeDelta()
	if err != nil {
		return err
	}
	e.Seq, _ = parseInteger(in.Metadata[seqKey])
	delete(in.Metadata, seqKey)
	delete(in.Metadata, stateOpsKey)
	if len(in.Metadata) > 0 {
		e.Metadata = in.Metadata
	}
	return nil
}

// takeDelta is the reverse of setDelta. A key in stateDelta that stateOps also changes is a mirror, and not a set.
func (a *adkEvent) takeDelta() (delta Delta, mirror State, err error) {
	var ops Delta
	if raw, ok := a.Metadata[stateOpsKey]; ok {
		if _, err := jsonx.DecodeADK(raw, &ops); err != nil {
			return nil, nil, fmt.Errorf("customMetadata.stateOps: %w", err)
		}
	}
	sets := a.Actions.StateDelta
	for _, op := range ops {
		value, ok := sets[op.Key]
		if !ok {
			continue
		}
		if mirror == nil {
			mirror = State{}
		}
		mirror[op.Key] = value
		delete(sets, op.Key)
	}
	return slices.Concat(sets.Delta(), ops), mirror, nil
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

// fitsADK reports whether ADK's timestamp can carry a time. It leaves out the last second, which could be rounded up to millisecondsFrom.
func fitsADK(t time.Time) bool {
	if t.IsZero() {
		return true
	}
	return 0 <= t.Unix() && t.Unix() < millisecondsFrom-1
}

func (t *adkTime) UnmarshalJSON(data []byte) error {
	isTextOrNull := data[0] == '"' || data[0] == 'n'
	if isTextOrNull {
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
