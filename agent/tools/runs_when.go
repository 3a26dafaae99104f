package tools

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/hearth/hearth/internal/base/cronline"
	"github.com/hearth/hearth/sessionstore"
)

// This file reads the time that a model gives to schedule_run, in the forms that models write it.

// when holds the arguments that give a time. One that is blank, null or zero counts as left out.
type when struct {
	At string `json:"at"`
	// Delay is a number, or its digits as text.
	Delay    any    `json:"delay_seconds"`
	Cron     string `json:"cron"`
	TimeZone string `json:"time_zone"`
}

// zone returns the zone in which to read At and Cron.
func (w when) zone(userZone *time.Location) (*time.Location, error) {
	name := strings.TrimSpace(w.TimeZone)
	if name == "" {
		return userZone, nil
	}
	zone, err := cronline.Zone(name)
	if err != nil {
		return nil, fmt.Errorf("time_zone: %w", err)
	}
	return zone, nil
}

// request returns a request that has only its time set.
func (w when) request(now time.Time, zone *time.Location) (sessionstore.RunRequest, error) {
	var request sessionstore.RunRequest
	var err error
	request.Delay, err = w.delay()
	if err != nil {
		return request, err
	}
	request.At, err = w.time(now, zone)
	if err != nil {
		return request, err
	}
	request.Cron = strings.TrimSpace(w.Cron)
	if request.Cron != "" {
		request.TimeZone = zone.String()
	}
	// The store would start such a run at once, and the agent could then answer itself without end.
	if request.Delay == 0 && request.At.IsZero() && request.Cron == "" {
		return request, errors.New("give one of at, delay_seconds and cron")
	}
	return request, nil
}

// longestDelay is in seconds. It is more than the store accepts, and less than would overflow a time.Duration.
const longestDelay = 1e9

func (w when) delay() (time.Duration, error) {
	text := strings.TrimSpace(fmt.Sprint(w.Delay))
	if w.Delay == nil || text == "" {
		return 0, nil
	}
	seconds, err := strconv.ParseFloat(text, 64)
	usable := err == nil && seconds >= 0
	if !usable {
		return 0, fmt.Errorf("delay_seconds is %.40q, and must be a positive number", text)
	}
	return time.Duration(min(seconds, longestDelay) * float64(time.Second)), nil
}

// timeLayouts are RFC 3339, with or without its seconds and its offset.
var timeLayouts = []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04"}

// time returns At, which must be after now, or the zero time if there is none.
func (w when) time(now time.Time, zone *time.Location) (time.Time, error) {
	text := strings.Replace(strings.TrimSpace(w.At), " ", "T", 1)
	if text == "" {
		return time.Time{}, nil
	}
	for _, layout := range timeLayouts {
		at, err := time.Parse(layout, text)
		if err != nil {
			continue
		}
		hasOffset := strings.HasSuffix(layout, "Z07:00")
		if !hasOffset {
			at = cronline.At(at, zone)
		}
		if !at.After(now) {
			return time.Time{}, fmt.Errorf("at is %s, which has passed", at.Format(time.RFC3339))
		}
		return at, nil
	}
	return time.Time{}, fmt.Errorf("at is %.40q, and must be a date with a time of day, as YYYY-MM-DDTHH:MM", w.At)
}
