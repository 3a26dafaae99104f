// This file holds the call of Vertex AI Sessions that lists an engine's sessions.

package vertexai

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/hearth/hearth/internal/provider/vertexpb"
)

// A rank holds all that decides a session's position in a list.
type rank struct {
	Created, Updated time.Time
	Name             string
}

func (s *session) rank() rank {
	return rank{Created: s.meta.GetCreateTime().AsTime(), Updated: s.meta.GetUpdateTime().AsTime(), Name: s.meta.GetName()}
}

// compare falls back on the name. Google names no default order, so a client must not count on time.
func (r rank) compare(other rank, order []sortKey) int {
	for _, key := range order {
		result := r.Created.Compare(other.Created)
		if key.field == "update_time" {
			result = r.Updated.Compare(other.Updated)
		}
		if key.descending {
			result = -result
		}
		if result != 0 {
			return result
		}
	}
	return cmp.Compare(r.Name, other.Name)
}

// ListSessions gives each session its own state only. GetSession alone is known to merge in the shared keys.
func (v *sessionService) ListSessions(
	_ context.Context, r *vertexpb.ListSessionsRequest,
) (*vertexpb.ListSessionsResponse, error) {
	if err := checkParent(r.GetParent(), "reasoningEngines"); err != nil {
		return nil, err
	}
	matches, err := parseSessionFilter(r.GetFilter())
	if err != nil {
		return nil, err
	}
	order, err := parseOrder(r.GetOrderBy(), "create_time", "update_time")
	if err != nil {
		return nil, err
	}
	paging, err := pagingOf[rank](r)
	if err != nil {
		return nil, err
	}
	var ranks []rank
	prefix := r.GetParent() + "/"
	for name, candidate := range v.server.sessions {
		wanted := strings.HasPrefix(name, prefix) && matches(candidate.meta)
		if !wanted || v.server.live(name) == nil {
			continue
		}
		alreadyListed := paging.last != nil && candidate.rank().compare(*paging.last, order) <= 0
		if !alreadyListed {
			ranks = append(ranks, candidate.rank())
		}
	}
	slices.SortFunc(ranks, func(a, b rank) int { return a.compare(b, order) })
	response := &vertexpb.ListSessionsResponse{}
	if len(ranks) > paging.size {
		ranks = ranks[:paging.size]
		response.NextPageToken = paging.tokenAfter(ranks[paging.size-1])
	}
	for _, position := range ranks {
		listed := v.server.sessions[position.Name]
		response.Sessions = append(response.Sessions, listed.with(listed.state))
	}
	return response, nil
}

var (
	// equality matches a field, and then a bare word or a quoted text in which \ and " are escaped.
	equality = regexp.MustCompile(`^\s*(user_id|display_name|labels\.[\p{L}\p{N}_-]+)\s*=\s*(?:([\w-]+)|"((?:[^"\\]|\\["\\])*)")\s*$`)
	unescape = strings.NewReplacer(`\\`, `\`, `\"`, `"`)
)

// parseSessionFilter takes one equality. Google documents no AND, OR or other comparison for this list.
func parseSessionFilter(filter string) (func(*vertexpb.Session) bool, error) {
	if filter == "" {
		return func(*vertexpb.Session) bool { return true }, nil
	}
	match := equality.FindStringSubmatch(filter)
	if match == nil {
		return nil, invalid(`the filter %q is not one of user_id="…", display_name="…" and labels.KEY="…"`, filter)
	}
	field, want := match[1], match[2]+unescape.Replace(match[3])
	return func(candidate *vertexpb.Session) bool {
		switch field {
		case "user_id":
			return candidate.GetUserId() == want
		case "display_name":
			return candidate.GetDisplayName() == want
		default:
			value, hasLabel := candidate.GetLabels()[strings.TrimPrefix(field, "labels.")]
			return hasLabel && value == want
		}
	}, nil
}
