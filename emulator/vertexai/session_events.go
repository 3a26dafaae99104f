// This file holds the calls of Vertex AI Sessions that append and list events.

package vertexai

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"sort"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hearth/hearth/internal/provider/vertexpb"
)

// An event is never edited once it is stored.
type event struct {
	place place
	body  *vertexpb.SessionEvent
}

// A place is an event's position in its session.
type place struct {
	Time time.Time
	// Arrival counts from 1, and orders the events of one timestamp.
	Arrival int
}

func (p place) compare(other place) int {
	return cmp.Or(p.Time.Compare(other.Time), cmp.Compare(p.Arrival, other.Arrival))
}

// insert puts an event after every event whose timestamp is not later.
func (s *session) insert(body *vertexpb.SessionEvent) {
	at := place{Time: body.GetTimestamp().AsTime(), Arrival: len(s.events) + 1}
	index := firstWhere(s.events, func(p place) bool { return p.compare(at) > 0 })
	s.events = slices.Insert(s.events, index, event{place: at, body: body})
}

// firstWhere returns the index of the first event that has reached a point, by binary search.
func firstWhere(events []event, reached func(place) bool) int {
	return sort.Search(len(events), func(i int) bool { return reached(events[i].place) })
}

// AppendEvent has no request id and checks no version, so a repeated call stores the event again.
func (v *sessionService) AppendEvent(_ context.Context, r *vertexpb.AppendEventRequest) (*vertexpb.AppendEventResponse, error) {
	s, body := v.server, r.GetEvent()
	if err := s.spendEventAppend(r.GetName()); err != nil {
		return nil, err
	}
	if err := checkEvent(body); err != nil {
		return nil, err
	}
	found, err := s.find(r.GetName())
	if err != nil {
		return nil, err
	}
	body.Name = r.GetName() + "/events/" + s.newID()
	found.insert(body)
	s.applyDelta(found, body.GetActions().GetStateDelta())
	found.meta.UpdateTime = timestamppb.New(s.now())
	return &vertexpb.AppendEventResponse{}, nil
}

func (v *sessionService) ListEvents(_ context.Context, r *vertexpb.ListEventsRequest) (*vertexpb.ListEventsResponse, error) {
	found, err := v.server.find(r.GetParent())
	if err != nil {
		return nil, err
	}
	order, err := parseOrder(r.GetOrderBy(), "timestamp")
	if err != nil {
		return nil, err
	}
	paging, err := pagingOf[place](r)
	if err != nil {
		return nil, err
	}
	events, err := filterEvents(found.events, r.GetFilter())
	if err != nil {
		return nil, err
	}
	descending := len(order) > 0 && order[0].descending
	page, more := pageOfEvents(events, paging, descending)
	response := &vertexpb.ListEventsResponse{}
	for _, e := range page {
		response.SessionEvents = append(response.SessionEvents, e.body)
	}
	if more {
		response.NextPageToken = paging.tokenAfter(page[len(page)-1].place)
	}
	return response, nil
}

// pageOfEvents cuts the next page from either end of the events, and says whether more follow.
func pageOfEvents(events []event, paging paging[place], descending bool) (page []event, more bool) {
	if !descending {
		if paging.last != nil {
			events = events[firstWhere(events, func(p place) bool { return p.compare(*paging.last) > 0 }):]
		}
		return events[:min(paging.size, len(events))], len(events) > paging.size
	}
	if paging.last != nil {
		events = events[:firstWhere(events, func(p place) bool { return p.compare(*paging.last) >= 0 })]
	}
	page = slices.Clone(events[max(len(events)-paging.size, 0):])
	slices.Reverse(page)
	return page, len(events) > paging.size
}

var timeBound = regexp.MustCompile(`^\s*timestamp\s*(>=|>|<=|<)\s*"([^"]*)"\s*$`)

// filterEvents returns the events in a range, which is one or more bounds joined by AND.
func filterEvents(events []event, filter string) ([]event, error) {
	if filter == "" {
		return events, nil
	}
	for bound := range strings.SplitSeq(filter, " AND ") {
		match := timeBound.FindStringSubmatch(bound)
		if match == nil {
			return nil, invalid(`the filter %q is not a range such as timestamp>="2025-01-31T11:30:00Z"`, filter)
		}
		limit, err := time.Parse(time.RFC3339Nano, match[2])
		if err != nil {
			return nil, invalid("the filter's time %q is not in RFC 3339 format", match[2])
		}
		firstAt := firstWhere(events, func(p place) bool { return !p.Time.Before(limit) })
		firstAfter := firstWhere(events, func(p place) bool { return p.Time.After(limit) })
		switch match[1] {
		case ">=":
			events = events[firstAt:]
		case ">":
			events = events[firstAfter:]
		case "<=":
			events = events[:firstAfter]
		case "<":
			events = events[:firstAt]
		}
	}
	return events, nil
}
