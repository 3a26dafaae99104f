package main

// This file counts what a session costs, from its creation until a sweep expires it.

import (
	"context"
	"net/http"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/hearth/hearth/emulator/proxy"
	"github.com/hearth/hearth/internal/app/client"
	"github.com/hearth/hearth/sessionstore"
)

const (
	turnsOfASession     = 10
	toolTurnsOfASession = 3
)

// startForgetful starts a server whose first sweep saves every session, and whose second expires them.
func (r *rig) startForgetful() (*server, error) {
	return r.start(longLease, "--idle-after=1ms", "--session-ttl=1ms")
}

// sessionsLife counts the sessions of returning users, whose agent has preload_memory.
// It takes the mean of many, because a sweep pays for a query that finds nothing as for one that finds one session.
func sessionsLife(r *rig) ([]figure, error) {
	const sessions = 32
	s, err := r.startForgetful()
	if err != nil {
		return nil, err
	}
	var keys []sessionstore.Key
	for range sessions {
		key := newUsersSession(recallApp)
		if err := s.giveOnlyMemories(key.Owner()); err != nil {
			return nil, err
		}
		keys = append(keys, key)
	}
	idle, err := r.count(func() error { return s.sweep(idleSweep) })
	if err != nil {
		return nil, err
	}
	atFirst, err := r.stored()
	if err != nil {
		return nil, err
	}

	creating, err := r.count(func() error { return forEach(keys, s.createEmpty) })
	if err != nil {
		return nil, err
	}
	talking, err := r.count(func() error { return forEach(keys, s.holdOrdinaryConversation) })
	if err != nil {
		return nil, err
	}
	saving, err := r.count(func() error { return s.sweep(sessionstore.SweepReport{Saved: sessions, Complete: true}) })
	if err != nil {
		return nil, err
	}
	whenSaved, err := r.stored()
	if err != nil {
		return nil, err
	}
	expiring, err := r.count(func() error { return s.sweep(sessionstore.SweepReport{Expired: sessions, Complete: true}) })
	if err != nil {
		return nil, err
	}
	whenExpired, err := r.stored()
	if err != nil {
		return nil, err
	}
	return slices.Concat(
		documents("creation", creating, sessions),
		documents("ten turns", talking, sessions),
		documents("save to memory", beyond(idle, saving), sessions),
		documents("expiry", beyond(idle, expiring), sessions),
		whenSaved.figuresBeyond(whenExpired, "stored until expiry", sessions),
		whenExpired.figuresBeyond(atFirst, "stored for good", sessions),
	), nil
}

func forEach(keys []sessionstore.Key, do func(sessionstore.Key) error) error {
	for _, key := range keys {
		if err := do(key); err != nil {
			return err
		}
	}
	return nil
}

// giveOnlyMemories leaves a user with memories, and with no session for a sweep to find.
func (s *server) giveOnlyMemories(user sessionstore.User) error {
	earlier, err := s.giveMemories(user, shortMemoryBytes)
	if err != nil {
		return err
	}
	return s.call(http.MethodDelete, client.SessionPath(earlier), nil, nil)
}

// holdOrdinaryConversation runs a session's turns, each with an idempotency key.
func (s *server) holdOrdinaryConversation(key sessionstore.Key) error {
	for i := range turnsOfASession {
		verb := "hello"
		if i >= turnsOfASession-toolTurnsOfASession {
			verb = "note"
		}
		if err := s.run(key, turn{text: messageOnTopic(verb, i), hasKey: true}); err != nil {
			return err
		}
	}
	return nil
}

// beyond returns what a sweep cost more than an idle one.
func beyond(idle, busy proxy.Counts) proxy.Counts {
	return proxy.Counts{Reads: busy.Reads - idle.Reads, Writes: busy.Writes - idle.Writes, Deletes: busy.Deletes - idle.Deletes}
}

// storage is the size of all that is stored.
type storage struct {
	documents, bytes, indexEntries int
}

func (r *rig) stored() (storage, error) {
	all, err := r.cloud.Proxy.Documents(context.Background())
	if err != nil {
		return storage{}, err
	}
	size := storage{documents: len(all)}
	for _, document := range all {
		size.bytes += proto.Size(document)
		for field := range document.GetFields() {
			// terraform/firestore.indexes.json has one index for each of these, and exempts the other fields.
			if field == "rank" || field == "due" {
				size.indexEntries++
			}
		}
	}
	return size, nil
}

// figuresBeyond returns how much more is stored than at another time, for one of so many sessions.
func (s storage) figuresBeyond(less storage, name string, sessions int) []figure {
	n := float64(sessions)
	return []figure{
		{name + ": documents", float64(s.documents-less.documents) / n},
		{name + ": kB", kilobytes(s.bytes-less.bytes) / n},
		{name + ": index entries", float64(s.indexEntries-less.indexEntries) / n},
	}
}

// sweepsTrips counts the round trips of an idle sweep, and those that one session adds. They say how many sessions a sweep has time for.
func sweepsTrips(r *rig) ([]figure, error) {
	s, err := r.startForgetful()
	if err != nil {
		return nil, err
	}
	idle, err := r.countTrips(func() error { return s.sweep(idleSweep) })
	if err != nil {
		return nil, err
	}
	key := newUsersSession(recallApp)
	if err := s.createEmpty(key); err != nil {
		return nil, err
	}
	if err := s.holdOrdinaryConversation(key); err != nil {
		return nil, err
	}
	saving, err := r.countTrips(func() error { return s.sweep(sessionstore.SweepReport{Saved: 1, Complete: true}) })
	if err != nil {
		return nil, err
	}
	expiring, err := r.countTrips(func() error { return s.sweep(sessionstore.SweepReport{Expired: 1, Complete: true}) })
	if err != nil {
		return nil, err
	}
	return append(documents("idle", idle, 1),
		figure{"idle: round trips", float64(idle.RoundTrips)},
		figure{"more round trips to save and list a session", float64(saving.RoundTrips - idle.RoundTrips)},
		figure{"more round trips to expire one", float64(expiring.RoundTrips - idle.RoundTrips)},
	), nil
}
