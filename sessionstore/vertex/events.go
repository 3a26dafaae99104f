package vertex

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/core/journal"
	"github.com/hearth/hearth/internal/provider/vertexpb"
	"github.com/hearth/hearth/sessionstore"
)

// This file maps events to the service's and back. Like ADK, Hearth fills in both the
// service's typed fields and raw_event, which is the whole event, and prefers raw_event when it reads.

// Keys of the typed custom_metadata.
const (
	// noteKey holds Hearth's note. It is not in raw_event, so ADK neither shows nor copies it.
	noteKey = "hearth"
	// ADK keeps two fields here that have no typed place.
	compactionKey = "_compaction"
	usageKey      = "_usage_metadata"
)

const (
	// maxAppendBytes keeps an append within the service's 10 MB for a request.
	maxAppendBytes = 10_000_000 - 4<<10
	// maxEventBytes leaves room there for the event's note and its change of state.
	maxEventBytes = 8 << 20
)

// noInvocation stands in for an imported event's missing invocation id, which the service requires.
const noInvocation = "none"

func noteOf(event *vertexpb.SessionEvent) string {
	return event.GetEventMetadata().GetCustomMetadata().GetFields()[noteKey].GetStringValue()
}

// adkFields are the members of ADK's JSON that have a typed field.
type adkFields struct {
	Author             string                     `json:"author"`
	InvocationID       string                     `json:"invocationId"`
	Branch             string                     `json:"branch"`
	Content            json.RawMessage            `json:"content"`
	ErrorCode          string                     `json:"errorCode"`
	ErrorMessage       string                     `json:"errorMessage"`
	LongRunningToolIDs []string                   `json:"longRunningToolIds"`
	Grounding          json.RawMessage            `json:"groundingMetadata"`
	Usage              json.RawMessage            `json:"usageMetadata"`
	Metadata           map[string]json.RawMessage `json:"customMetadata"`
	Actions            struct {
		TransferToAgent   string           `json:"transferToAgent"`
		Escalate          bool             `json:"escalate"`
		SkipSummarization bool             `json:"skipSummarization"`
		ArtifactDelta     map[string]int32 `json:"artifactDelta"`
		Compaction        json.RawMessage  `json:"compaction"`
	} `json:"actions"`
}

// serviceEvents encodes a commit's events. Their timestamps rise from after, so that the service lists them in order.
// The last one carries the whole commit's change of state, so that a commit that is cut short changes none.
func serviceEvents(events []journal.Event, delta journal.State, after time.Time) ([]*vertexpb.SessionEvent, error) {
	encoded := make([]*vertexpb.SessionEvent, len(events))
	for i, event := range events {
		var ownDelta journal.State
		if i == len(events)-1 {
			ownDelta = delta
		}
		// Step by a microsecond, which is the finest that Python tells apart.
		after = after.Truncate(time.Microsecond).Add(time.Microsecond)
		if event.Time.After(after) {
			after = event.Time
		}
		var err error
		encoded[i], err = serviceEvent(event, ownDelta, after)
		if err != nil {
			return nil, err
		}
		if err := fitInRequest(encoded[i]); err != nil {
			return nil, err
		}
	}
	return encoded, nil
}

// fitInRequest gives up the typed copy of a large event's content, which ADK does not read.
func fitInRequest(event *vertexpb.SessionEvent) error {
	if proto.Size(event) > maxAppendBytes && event.GetContent() != nil {
		pointer := &vertexpb.Part_Text{Text: "[This content is too large to store twice. It is in raw_event.]"}
		event.Content.Parts = []*vertexpb.Part{{Data: pointer}}
	}
	if size := proto.Size(event); size > maxAppendBytes {
		return fmt.Errorf("%w: with its state and its exact copy the event would take %d bytes, and Vertex AI Sessions takes 10 MB",
			sessionstore.ErrTooLarge, size)
	}
	return nil
}

func serviceEvent(event journal.Event, delta journal.State, at time.Time) (*vertexpb.SessionEvent, error) {
	var fields adkFields
	if err := json.Unmarshal(event.JSON, &fields); err != nil {
		return nil, err
	}
	raw, err := valueOf(event.JSON)
	if err != nil {
		return nil, err
	}
	stateDelta, err := structOf(delta)
	if err != nil {
		return nil, err
	}
	metadata, err := structOf(fields.customMetadata())
	if err != nil {
		return nil, err
	}
	metadata.Fields[noteKey] = structpb.NewStringValue(event.Note)
	return &vertexpb.SessionEvent{
		Author:       fields.Author,
		InvocationId: cmp.Or(fields.InvocationID, noInvocation),
		Timestamp:    timestamppb.New(at),
		Content:      typedContent(fields.Content),
		ErrorCode:    fields.ErrorCode,
		ErrorMessage: fields.ErrorMessage,
		Actions: &vertexpb.EventActions{
			StateDelta:        stateDelta,
			ArtifactDelta:     fields.Actions.ArtifactDelta,
			TransferAgent:     fields.Actions.TransferToAgent,
			Escalate:          fields.Actions.Escalate,
			SkipSummarization: fields.Actions.SkipSummarization,
		},
		EventMetadata: &vertexpb.EventMetadata{
			Branch:             fields.Branch,
			LongRunningToolIds: fields.LongRunningToolIDs,
			GroundingMetadata:  typed(fields.Grounding, new(vertexpb.GroundingMetadata)),
			CustomMetadata:     metadata,
		},
		RawEvent: raw.GetStructValue(),
	}, nil
}

func (f adkFields) customMetadata() map[string]json.RawMessage {
	metadata := map[string]json.RawMessage{}
	maps.Copy(metadata, f.Metadata)
	if f.Usage != nil {
		metadata[usageKey] = f.Usage
	}
	if f.Actions.Compaction != nil {
		metadata[compactionKey] = f.Actions.Compaction
	}
	return metadata
}

// typed decodes JSON into one of the service's types. It returns nil if that has no place for it: raw_event still has it.
func typed[Message proto.Message](data json.RawMessage, into Message) Message {
	if err := (protojson.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(data, into); err != nil {
		var none Message
		return none
	}
	return into
}

// typedContent leaves out the parts that the service would refuse for lack of data, such as a lone thought signature.
func typedContent(data json.RawMessage) *vertexpb.Content {
	content := typed(data, new(vertexpb.Content))
	if content == nil {
		return nil
	}
	content.Parts = slices.DeleteFunc(content.GetParts(), func(part *vertexpb.Part) bool { return part.GetData() == nil })
	if len(content.GetParts()) == 0 {
		return nil
	}
	return content
}

func valueOf(data json.RawMessage) (*structpb.Value, error) {
	value, err := journal.Doubles(data)
	if err != nil {
		return nil, err
	}
	return structpb.NewValue(value)
}

func structOf(state journal.State) (*structpb.Struct, error) {
	fields := map[string]*structpb.Value{}
	for key, data := range state {
		value, err := valueOf(data)
		if err != nil {
			return nil, err
		}
		fields[key] = value
	}
	return &structpb.Struct{Fields: fields}, nil
}

func jsonOf(value *structpb.Value) json.RawMessage {
	data, _ := jsonx.Marshal(value.AsInterface()) // AsInterface gives only what JSON can hold.
	return data
}

func stateOf(values *structpb.Struct) journal.State {
	state := journal.State{}
	for key, value := range values.GetFields() {
		state[key] = jsonOf(value)
	}
	return state
}

// stateEvent returns an event that only changes state.
func stateEvent(delta *structpb.Struct, invocation string) *vertexpb.SessionEvent {
	return &vertexpb.SessionEvent{
		Author:       sessionstore.SystemAuthor,
		InvocationId: invocation,
		Timestamp:    timestamppb.New(time.Now().Truncate(time.Microsecond)),
		Actions:      &vertexpb.EventActions{StateDelta: delta},
	}
}

// dropCopies takes out of one of Hearth's events what is there only for other readers.
// Otherwise a read would hold each file twice, and a long list twice for each append to it.
func dropCopies(event *vertexpb.SessionEvent) {
	if noteOf(event) == "" || event.GetRawEvent() == nil {
		return
	}
	event.Content = nil
	maps.DeleteFunc(event.GetActions().GetStateDelta().GetFields(), func(key string, _ *structpb.Value) bool { return !isSharedKey(key) })
	raw := event.GetRawEvent().GetFields()
	stateDelta := raw["actions"].GetStructValue().GetFields()["stateDelta"].GetStructValue().GetFields()
	for _, op := range raw["customMetadata"].GetStructValue().GetFields()["stateOps"].GetListValue().GetValues() {
		delete(stateDelta, op.GetStructValue().GetFields()["key"].GetStringValue())
	}
}

// journalEvent reads an event as ADK does. It edits the event.
func journalEvent(event *vertexpb.SessionEvent) journal.Event {
	raw := event.GetRawEvent()
	if len(raw.GetFields()) == 0 {
		raw = rawOfTyped(event)
	}
	raw.Fields["author"] = structpb.NewStringValue(event.GetAuthor())
	raw.Fields["invocationId"] = structpb.NewStringValue(event.GetInvocationId())
	if raw.GetFields()["id"].GetStringValue() == "" {
		raw.Fields["id"] = structpb.NewStringValue(path.Base(event.GetName()))
	}
	return journal.Event{JSON: jsonOf(structpb.NewStructValue(raw)), Time: event.GetTimestamp().AsTime(), Note: noteOf(event)}
}

// rawOfTyped makes ADK's shape from the typed fields, for a writer that fills in only those.
func rawOfTyped(event *vertexpb.SessionEvent) *structpb.Struct {
	actions := fieldsOf(event.GetActions())
	rename(actions, "transferAgent", actions, "transferToAgent")

	raw := fieldsOf(event.GetEventMetadata())
	metadata := raw["customMetadata"].GetStructValue().GetFields()
	rename(metadata, compactionKey, actions, "compaction")
	rename(metadata, usageKey, raw, "usageMetadata")
	raw["actions"] = structpb.NewStructValue(&structpb.Struct{Fields: actions})
	raw["errorCode"] = structpb.NewStringValue(event.GetErrorCode())
	raw["errorMessage"] = structpb.NewStringValue(event.GetErrorMessage())
	if event.GetContent() != nil {
		raw["content"] = structpb.NewStructValue(&structpb.Struct{Fields: fieldsOf(event.GetContent())})
	}
	return &structpb.Struct{Fields: raw}
}

// fieldsOf returns the members of a message's JSON.
func fieldsOf(message proto.Message) map[string]*structpb.Value {
	data, _ := protojson.Marshal(message) // On a failure there are no members.
	fields := map[string]*structpb.Value{}
	maps.Copy(fields, typed(data, new(structpb.Struct)).GetFields())
	return fields
}

func rename(from map[string]*structpb.Value, oldName string, to map[string]*structpb.Value, newName string) {
	if value, ok := from[oldName]; ok {
		delete(from, oldName)
		to[newName] = value
	}
}
