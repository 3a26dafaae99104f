// This file holds the rules of Vertex AI Sessions for ids, users, labels, expiry and events.

package vertexai

import (
	"regexp"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hearth/hearth/internal/provider/vertexpb"
)

const (
	defaultTTL    = 365 * 24 * time.Hour
	minTTL        = 24 * time.Hour
	maxUserLength = 128
	maxLabels     = 64
)

var (
	sessionName = regexp.MustCompile(`^projects/[^/]+/locations/[^/]+/reasoningEngines/[^/]+/sessions/[^/]+$`)
	// A caller may choose an id of either form. The service's own ids are longer numbers.
	wordID      = regexp.MustCompile(`^[a-z]([a-z0-9-]{0,61}[a-z0-9])?$`)
	shortNumber = regexp.MustCompile(`^[1-9][0-9]{0,8}$`)

	labelKey   = regexp.MustCompile(`^[\p{Ll}\p{Lo}][\p{Ll}\p{Lo}\p{N}_-]{0,63}$`)
	labelValue = regexp.MustCompile(`^[\p{Ll}\p{Lo}\p{N}_-]{0,64}$`)
)

func checkCreation(r *vertexpb.CreateSessionRequest) error {
	if err := checkParent(r.GetParent(), "reasoningEngines"); err != nil {
		return err
	}
	id := r.GetSessionId()
	validID := id == "" || wordID.MatchString(id) || shortNumber.MatchString(id)
	if !validID {
		return invalid("session_id %q must be up to 63 of a-z, 0-9 and -, from a letter to a letter or digit, or up to 9 digits", id)
	}
	userLength := utf8.RuneCountInString(r.GetSession().GetUserId())
	if userLength == 0 || userLength > maxUserLength {
		return invalid("user_id is required, and has up to %d characters", maxUserLength)
	}
	if err := checkLabels(r.GetSession().GetLabels()); err != nil {
		return err
	}
	return checkValues(r.GetSession().GetSessionState())
}

func checkLabels(labels map[string]string) error {
	if len(labels) > maxLabels {
		return invalid("a session has up to %d labels", maxLabels)
	}
	for key, value := range labels {
		if !labelKey.MatchString(key) || !labelValue.MatchString(value) {
			return invalid("the label %q=%q: each side has up to 64 lower-case letters, digits, _ and -, and a key starts with a letter", key, value)
		}
	}
	return nil
}

// checkValues refuses what the binary encoding can carry and the types forbid, such as a NaN in a Struct.
func checkValues(message proto.Message) error {
	if _, err := protojson.Marshal(message); err != nil {
		return invalid("%v", err)
	}
	return nil
}

// expiryOf returns the expiry that a request asks for. A ttl counts from now.
func expiryOf(given *vertexpb.Session, created, now time.Time) (time.Time, error) {
	switch {
	case given.GetTtl() != nil:
		ttl := given.GetTtl()
		// Add seconds, because a time.Duration ends at 292 years.
		expiry := time.Unix(now.Unix()+ttl.GetSeconds(), int64(now.Nanosecond())+int64(ttl.GetNanos()))
		if !ttl.IsValid() || !timestamppb.New(expiry).IsValid() {
			return time.Time{}, invalid("ttl is out of range")
		}
		if ttl.AsDuration() < minTTL {
			return time.Time{}, invalid("ttl must be at least 24 hours")
		}
		return expiry, nil
	case given.GetExpireTime() != nil:
		if !given.GetExpireTime().IsValid() {
			return time.Time{}, invalid("expire_time is out of range")
		}
		expiry := given.GetExpireTime().AsTime()
		if expiry.Before(created.Add(minTTL)) {
			return time.Time{}, invalid("expire_time must be at least 24 hours after the session's creation")
		}
		return expiry, nil
	default:
		return now.Add(defaultTTL), nil
	}
}

func expiresAt(expiry time.Time) *vertexpb.Session_ExpireTime {
	return &vertexpb.Session_ExpireTime{ExpireTime: timestamppb.New(expiry)}
}

func checkEvent(e *vertexpb.SessionEvent) error {
	switch {
	case e.GetAuthor() == "":
		return invalid("event.author is required")
	case e.GetInvocationId() == "":
		return invalid("event.invocation_id is required")
	case e.GetTimestamp() == nil:
		return invalid("event.timestamp is required")
	default:
		return checkValues(e)
	}
}
