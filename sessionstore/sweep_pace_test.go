package sessionstore_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hearth/hearth/internal/core/journal"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/memstore"
)

// This file tests that a sweep keeps to a service's quota.

func TestASweepKeepsToAServicesQuota(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := sessionstore.New(withLimits(memstore.New(), journal.Limits{ChoresPerMinute: 10}), sessionstore.Options{})
		for i := range 35 {
			if _, err := store.Create(t.Context(), sessionstore.Key{App: "a", User: "u", ID: fmt.Sprint(i)}, sessionstore.Seed{}); err != nil {
				t.Fatal(err)
			}
		}
		time.Sleep(time.Hour)
		for _, want := range []sessionstore.SweepReport{{Expired: 30}, {Expired: 5, Complete: true}} {
			ctx, cancel := context.WithTimeout(t.Context(), 150*time.Second)
			report, err := store.Sweep(ctx, sessionstore.Sweep{TTL: time.Minute})
			cancel()
			if err != nil || report != want {
				t.Errorf("the sweep gave %+v and %v, want %+v", report, err, want)
			}
		}
	})
}
