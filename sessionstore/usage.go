package sessionstore

import (
	"context"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/hearth/hearth/internal/base/inside"
	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

// This file has the counts of what users have used, by day, and reads them. usage_meter.go adds to them.

// Usage is what some turns have used.
type Usage struct {
	Turns      int64 `json:"turns"`
	ModelCalls int64 `json:"modelCalls"`
	// InputTokens include CachedTokens, and what the provider's own tools added to a prompt.
	InputTokens int64 `json:"inputTokens"`
	// OutputTokens include thoughts.
	OutputTokens int64 `json:"outputTokens"`
	CachedTokens int64 `json:"cachedTokens"`
	// EstimatedTokens are for the calls whose tokens the provider did not report, such as those that were cancelled.
	EstimatedTokens int64 `json:"estimatedTokens,omitempty"`
}

// A DayUsage is the Usage of one day in UTC.
type DayUsage struct {
	// Date is written as 2006-01-02.
	Date string `json:"date"`
	Usage
}

// A UsageReport is the usage of a range of days.
type UsageReport struct {
	// Days are in order. One with no use is left out.
	Days  []DayUsage `json:"days"`
	Total Usage      `json:"total"`
}

const (
	// maxUsageDays bounds a report.
	maxUsageDays = 366
	usageBatch   = 500
)

// Usage reports what a user has used on the days from one time to another, both included. An erase
// removes that. With an empty user.ID it reports on the whole app, from which an erase takes nothing.
func (s *Store) Usage(ctx context.Context, user User, from, to time.Time) (UsageReport, error) {
	scan, err := usageScan(user, from, to)
	if err != nil {
		return UsageReport{}, err
	}
	if err := inside.Of(s).CheckCountsUsage(); err != nil {
		return UsageReport{}, err
	}
	report := UsageReport{Days: []DayUsage{}}
	for r, err := range s.db.All(ctx, scan) {
		if err != nil {
			return UsageReport{}, err
		}
		report.add(dayUsageOf(r))
	}
	return report, nil
}

// AllUsage yields every day on which a user has used anything, for their export.
func (s storeInside) AllUsage(ctx context.Context, user User) iter.Seq2[DayUsage, error] {
	if err := user.Validate(); err != nil {
		return func(yield func(DayUsage, error) bool) { yield(DayUsage{}, err) }
	}
	days := s.db.All(ctx, record.Prefix(user.partition(), usagePrefix, usageBatch))
	return mapStream(days, func(r backend.Record) (DayUsage, error) { return dayUsageOf(r), nil })
}

func dayUsageOf(r backend.Record) DayUsage {
	date, _, _ := strings.Cut(strings.TrimPrefix(r.Key.ID, usagePrefix), ".")
	return DayUsage{Date: date, Usage: usageOf(r.Counters)}
}

// CheckCountsUsage returns ErrUnsupported if the backend keeps no usage, and so can enforce no budget.
func (s storeInside) CheckCountsUsage() error {
	if s.limits.FewWrites {
		return fmt.Errorf("%w: %s has no counter that instances can share, so it keeps no usage and no budget", ErrUnsupported, s.limits.Service)
	}
	return nil
}

func usageScan(user User, from, to time.Time) (backend.Scan, error) {
	if err := checkID("app name", user.App); err != nil {
		return backend.Scan{}, err
	}
	if user.ID != "" {
		if err := user.Validate(); err != nil {
			return backend.Scan{}, err
		}
	}
	first := startOfDay(from)
	end := startOfDay(to).AddDate(0, 0, 1)
	if !first.Before(end) {
		return backend.Scan{}, invalid("from is %s, which is after to, %s", dateOf(from), dateOf(to))
	}
	if first.AddDate(0, 0, maxUsageDays).Before(end) {
		return backend.Scan{}, invalid("from %s to %s is more than %d days", dateOf(from), dateOf(to), maxUsageDays)
	}
	lastDay := record.Prefix(user.partition(), usagePrefix+dateOf(to)+".", usageBatch)
	return backend.Scan{Partition: user.partition(), From: usagePrefix + dateOf(from), To: lastDay.To, Limit: usageBatch}, nil
}

// add takes in a record of a day that is no earlier than the last one.
func (r *UsageReport) add(day DayUsage) {
	isNewDay := len(r.Days) == 0 || r.Days[len(r.Days)-1].Date != day.Date
	if isNewDay {
		r.Days = append(r.Days, DayUsage{Date: day.Date})
	}
	r.Days[len(r.Days)-1].add(day.Usage)
	r.Total.add(day.Usage)
}
