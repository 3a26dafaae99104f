package sessionstore

import (
	"context"
	"encoding/base64"
	"net/url"
	"regexp"
	"strings"

	"github.com/hearth/hearth/internal/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

// A Page asks for part of a list.
type Page struct {
	// Size is the most items to return. Zero means all.
	Size int
	// Token is the one that came with the page before, or empty for the first.
	Token string
}

const listBatch = 200

var rankPattern = regexp.MustCompile(`^[0-9a-f]{16}\.[A-Za-z0-9_%-]+$`)

// List returns a user's sessions, latest update first, with no events and with
// session-scoped state only. next is the token of the following page, if there is one.
//
// A session that is updated between two pages moves to the front. It is never
// listed twice, and is missed if it had not been listed yet.
func (s *Store) List(ctx context.Context, user User, page Page) (sessions []*Session, next string, err error) {
	if err := user.Validate(); err != nil {
		return nil, "", err
	}
	if page.Size < 0 {
		return nil, "", invalid("the page size cannot be negative")
	}
	scan := backend.Scan{Order: backend.ByRank, Partition: user.partition(), From: "0", To: "g"}
	if page.Token != "" {
		rank, err := base64.RawURLEncoding.DecodeString(page.Token)
		if err != nil || len(rank) > 17+3*MaxIDBytes || !rankPattern.Match(rank) {
			return nil, "", invalid("the page token is not one that a list returned")
		}
		scan.From = string(rank)
	}
	for {
		if scan.Limit = listBatch; page.Size > 0 {
			scan.Limit = min(listBatch-1, page.Size-len(sessions)) + 1
		}
		records, err := s.db.Scan(ctx, scan)
		if err != nil {
			return nil, "", err
		}
		for _, r := range records {
			if page.Size > 0 && len(sessions) == page.Size {
				return sessions, base64.RawURLEncoding.EncodeToString([]byte(r.Rank)), nil
			}
			h, err := decodeHead(r)
			if err != nil {
				return nil, "", err
			}
			key, err := sessionKey(r.Key)
			if err != nil {
				return nil, "", err
			}
			sessions = append(sessions, &Session{Key: key, State: h.State.In(SessionScope), Updated: h.Updated})
			scan.From = record.After(r.Rank)
		}
		if len(records) < scan.Limit {
			return sessions, "", nil
		}
	}
}

// sessionKey names the session whose head a record is.
func sessionKey(headKey backend.Key) (Key, error) {
	id, err := url.PathUnescape(strings.TrimPrefix(headKey.ID, headPrefix))
	if err != nil {
		return Key{}, record.Damaged(headKey, err)
	}
	return Key{App: headKey.App, User: headKey.User, ID: id}, nil
}
