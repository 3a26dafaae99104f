package firestore

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"time"

	pb "cloud.google.com/go/firestore/apiv1/firestorepb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hearth/hearth/sessionstore/backend"
)

// This file maps records to documents and back: a key is a document's path, the rest of
// a record is its fields, and a version is its update time.

const (
	recordsCollection = "records"

	nameField     = "__name__"
	dataField     = "data"
	rankField     = "rank"
	dueField      = "due"
	countersField = "counters"
)

var (
	idPattern   = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_.%-]*$`)
	pathPattern = regexp.MustCompile(`^hearth/@([^/]*)(?:/users/@([^/]+))?/records/([^/]+)$`)
)

// encodeName makes any text a document id. Escaping removes slashes, and the
// prefix rules out the ids that Firestore reserves: "", ".", ".." and __x__.
func encodeName(name string) string { return "@" + url.QueryEscape(name) }

func (b *Backend) root() string { return b.database + "/documents" }

// parent returns the path of the document that holds a partition's records.
func (b *Backend) parent(partition backend.Partition) string {
	path := b.root() + "/hearth/" + encodeName(partition.App)
	if partition.User != "" {
		path += "/users/" + encodeName(partition.User)
	}
	return path
}

// name returns the path of a record's document.
func (b *Backend) name(key backend.Key) string {
	return b.parent(key.Partition) + "/" + recordsCollection + "/" + key.ID
}

// checkID refuses an id that could change the meaning of the path that it goes into.
func checkID(id string) error {
	if !idPattern.MatchString(id) {
		return fmt.Errorf("firestore: %q must start with a letter and hold only letters, digits and -_.%%", id)
	}
	return nil
}

// keyOf reverses Backend.name.
func keyOf(name string) (backend.Key, error) {
	_, path, _ := strings.Cut(name, "/documents/hearth/")
	if match := pathPattern.FindStringSubmatch("hearth/" + path); match != nil {
		app, appErr := url.QueryUnescape(match[1])
		user, userErr := url.QueryUnescape(match[2])
		if appErr == nil && userErr == nil {
			return backend.Key{Partition: backend.Partition{App: app, User: user}, ID: match[3]}, nil
		}
	}
	return backend.Key{}, fmt.Errorf(
		"document %q is in a collection named %q but is not Hearth's; give Hearth a database of its own", name, recordsCollection)
}

func recordOf(key backend.Key, document *pb.Document) backend.Record {
	fields := document.GetFields()
	record := backend.Record{
		Key:     key,
		Version: versionAt(document.GetUpdateTime()),
		Data:    fields[dataField].GetBytesValue(),
		Rank:    fields[rankField].GetStringValue(),
		Due:     fields[dueField].GetStringValue(),
	}
	if counters := fields[countersField].GetMapValue(); counters != nil {
		record.Counters = make(map[string]int64, len(counters.GetFields()))
		for name, value := range counters.GetFields() {
			record.Counters[name] = value.GetIntegerValue()
		}
	}
	return record
}

// fieldsOf returns the fields that a Put writes. It leaves out an empty rank or due, which keeps the record out of that index.
func fieldsOf(write backend.Write) map[string]*pb.Value {
	fields := map[string]*pb.Value{dataField: {ValueType: &pb.Value_BytesValue{BytesValue: write.Data}}}
	if write.Rank != "" {
		fields[rankField] = stringValue(write.Rank)
	}
	if write.Due != "" {
		fields[dueField] = stringValue(write.Due)
	}
	if write.Vector != nil {
		field, value := vectorValue(write.Vector)
		fields[field] = value
	}
	return fields
}

func stringValue(s string) *pb.Value {
	return &pb.Value{ValueType: &pb.Value_StringValue{StringValue: s}}
}

// versionAt turns a time into a version. That loses nothing, since Firestore keeps times to the microsecond.
func versionAt(t *timestamppb.Timestamp) backend.Version {
	return backend.Version(t.AsTime().UnixMicro())
}

func timeOf(version backend.Version) *timestamppb.Timestamp {
	return timestamppb.New(time.UnixMicro(int64(version)))
}
