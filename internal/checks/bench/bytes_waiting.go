package main

// This file measures what is read while a turn waits for its model: by the turn, which looks
// for a cancel, and by a follower on another instance, which looks for new events.

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hearth/hearth/emulator/proxy"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/internal/app/client"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/terraform"
)

// waitCounted is long enough to have two renewals of the default lease.
const waitCounted = 10 * time.Second

// A meteredServer reaches Firestore through a proxy of its own, so that its traffic is counted apart from other servers'.
type meteredServer struct {
	*server
	meter *proxy.Proxy
}

// startMetered starts a server with its proxy, which the caller closes.
func (r *rig) startMetered() (meteredServer, error) {
	meter, err := proxy.Start(proxy.Config{Emulator: r.cloud.Proxy.Addr(), Indexes: terraform.FirestoreIndexes})
	if err != nil {
		return meteredServer{}, err
	}
	r.env = append(r.env, "FIRESTORE_EMULATOR_HOST="+meter.Addr()) // Of several values, a process gets the last.
	s, err := r.startWarm()
	if err != nil {
		return meteredServer{}, errors.Join(err, meter.Close())
	}
	return meteredServer{server: s, meter: meter}, nil
}

// bytesWhileWaiting counts from just after the follower has got the turn's message. So it leaves out each one's first read of the session.
func bytesWhileWaiting(r *rig) ([]figure, error) {
	runner, err := r.startMetered()
	if err != nil {
		return nil, err
	}
	defer runner.meter.Close()
	follower, err := r.startMetered()
	if err != nil {
		return nil, err
	}
	defer follower.meter.Close()
	key, err := runner.createWithState(0, largeState())
	if err != nil {
		return nil, err
	}

	asked, release := r.holdModel()
	defer release()
	requests, ended := errgroup.WithContext(context.Background())
	requests.Go(func() error { return runner.run(key, plainTurn) })
	select {
	case <-asked:
	case <-ended.Done():
		return nil, requests.Wait()
	}
	caughtUp := make(chan struct{})
	requests.Go(func() error { return follower.follow(key, plainTurn.text, caughtUp) })
	select {
	case <-caughtUp:
	case <-ended.Done():
		release()
		return nil, requests.Wait()
	}

	time.Sleep(time.Second) // A follower looks more often at first.
	runner.meter.Reset()
	follower.meter.Reset()
	time.Sleep(waitCounted)
	ofRunner := runner.meter.Counts()
	ofFollower := follower.meter.Counts()
	release()
	if err := requests.Wait(); err != nil {
		return nil, err
	}
	if ofRunner.Writes == 0 || ofRunner.Reads == 0 || ofFollower.Reads == 0 {
		return nil, fmt.Errorf("a renewal or a look is missing: the turn had %+v, and the follower %+v", ofRunner, ofFollower)
	}
	return waitingFigures(ofRunner, ofFollower), nil
}

func waitingFigures(ofRunner, ofFollower proxy.Counts) []figure {
	seconds := waitCounted.Seconds()
	return []figure{
		{"most kB/s that either reads", kilobytes(max(ofFollower.ResponseBytes, ofRunner.ResponseBytes)) / seconds},
		{"kB/s that the follower reads", kilobytes(ofFollower.ResponseBytes) / seconds},
		{"kB/s that the turn reads", kilobytes(ofRunner.ResponseBytes) / seconds},
		{"kB/s that the turn sends", kilobytes(ofRunner.RequestBytes) / seconds},
		{"documents a second that the follower reads", float64(ofFollower.Reads) / seconds},
		{"documents a second that the turn reads", float64(ofRunner.Reads) / seconds},
		{"documents a second that the turn writes", float64(ofRunner.Writes) / seconds},
	}
}

// holdModel keeps the model from replying until release is called. It closes asked when the model gets a request.
func (r *rig) holdModel() (asked chan struct{}, release func()) {
	asked = make(chan struct{})
	noteAsked := sync.OnceFunc(func() { close(asked) })
	free := make(chan struct{})
	r.beforeReply.Store(new(func(*scripted.Request) {
		noteAsked()
		<-free
	}))
	return asked, sync.OnceFunc(func() { close(free) })
}

// follow streams a session's first turn to its end, and checks that it got the message and the answer.
// It closes caughtUp when it has the message.
func (s *server) follow(key sessionstore.Key, message string, caughtUp chan<- struct{}) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	response, err := client.Client{URL: s.url}.Send(ctx, http.MethodGet, client.SessionPath(key)+"/stream", nil, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var texts []string
	err = client.ReadEvents(response.Body, func(event *sessionstore.Event) {
		texts = append(texts, event.Text())
		if len(texts) == 1 {
			close(caughtUp)
		}
	})
	if err != nil {
		return err
	}
	if !slices.Equal(texts, []string{message, answerTo(message)}) {
		return fmt.Errorf("the follower got %q", texts)
	}
	return nil
}
