package builtin_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/memorybank/builtin"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
)

func (d *diary) sweep() memorybank.DistilReport {
	d.Helper()
	report, err := d.Distil(d.Context(), memorybank.Backlog{})
	must(d, err)
	return report
}

func (d *diary) answers(answer memorybank.Extraction, err error) {
	d.answer = func(memorybank.ExtractRequest) (memorybank.Extraction, error) { return answer, err }
}

func (d *diary) batchSizes() string {
	var sizes []int
	for _, request := range d.requests {
		sizes = append(sizes, len(request.Messages))
	}
	return fmt.Sprint(sizes)
}

func TestTheModelIsShownTheNewMessagesAndTheQuestionBefore(t *testing.T) {
	d := newDiary(t, lessons)
	d.tell("s", day(1), saidOulu, ">Have you any pets?")
	d.tell("s", day(2), "Yes.", ">Good.")
	shown, _ := jsonx.Marshal(d.requests[1])
	apitest.Equal(t, "the second request", string(shown), `{"known":[{"id":"f1","text":"Lives in Oulu.","time":"2026-03-01"}],"messages":[`+
		`{"id":"m0","author":"clerk","time":"2026-03-01T10:00:00Z","text":"Have you any pets?"},`+
		`{"id":"m1","author":"user","time":"2026-03-02T10:00:00Z","text":"Yes."},`+
		`{"id":"m2","author":"clerk","time":"2026-03-02T10:00:00Z","text":"Good."}]}`)

	d.tell("s", day(3), ">Your parcel is on its way.")
	d.distil()
	d.sweep()
	apitest.Equal(t, "calls, once the user says nothing new", len(d.requests), 2)
}

func TestACallReadsTwoHundredMessagesOfOneSession(t *testing.T) {
	d := newDiary(t, nil)
	save(t, d, d.talk("long", day(1), slices.Repeat([]string{"Hello"}, 450)...))
	d.tell("short", day(2), "Hello", ">"+strings.Repeat("Hello there. ", 500)+"Why?")
	apitest.Equal(t, "messages in each call", d.batchSizes(), "[200 200 50 2]")
	reply := d.requests[3].Messages[1].Text
	apitest.Equal(t, "a long reply is cut, and keeps its end", len(reply) < 1100 && strings.HasSuffix(reply, "Why?"), true)
}

func TestKnownHasTheProfileAndTheNearestOfManyFacts(t *testing.T) {
	d := newDiary(t, lessons)
	d.tell("first", day(1), "I am allergic to peanuts.", "I have a cat.")
	for i := range 150 {
		_, err := d.AddFact(t.Context(), user, memorybank.NewFact{Text: fmt.Sprint("Owns boat", i)})
		must(t, err)
	}
	d.tell("second", day(2), "I gave the cat away.")
	known := fmt.Sprint(d.requests[1].Known)
	apitest.Equal(t, "known facts", len(d.requests[1].Known), 100)
	apitest.Contains(t, "known", known, peanuts)
	apitest.Contains(t, "known", known, "boat149")
	apitest.Equal(t, "the cat's end", d.memory("Has a cat.").ValidUntil, day(2))
}

func TestOnlyWhatCitesTheUserIsKept(t *testing.T) {
	d := newDiary(t, lessons)
	d.tell("first", day(1), saidOulu)
	d.answers(memorybank.Extraction{
		Facts: []memorybank.ProposedFact{
			{Text: "Good.", Sources: []string{"m2", "m1", "m9"}, Replaces: []string{"f9", "m1", "n1", "n2"}},
			{Text: "The agent's.", Sources: []string{"m2"}, Replaces: []string{"f1"}},
			{Text: "Made up.", Sources: []string{"m9"}, Replaces: []string{"f1"}},
			{Text: "Recalled.", Sources: []string{"f1"}},
			{Text: "Uncited."},
			{Text: " ", Sources: []string{"m1"}, Replaces: []string{"f1"}},
			{Text: strings.Repeat("x", memorybank.MaxFactBytes+1), Sources: []string{"m1"}},
		},
		Retracted: []memorybank.Retraction{{ID: "f1", Sources: []string{"m2"}}, {ID: "f1"}, {ID: "f9", Sources: []string{"m1"}}},
	}, nil)
	d.tell("second", day(2), "Hello", ">You live in Riga.")
	apitest.Equal(t, "what holds", d.texts(factsOnly), oulu+" | Good.")
	apitest.Equal(t, "the sources", fmt.Sprint(d.memory("Good.").Sources()), "[{second e2}]")
}

func TestABadAnswerChangesNothingAndIsTriedFiveTimes(t *testing.T) {
	madeUp := memorybank.ProposedFact{Text: "Made up.", Sources: []string{"m9"}}
	cited := memorybank.ProposedFact{Text: "Cited.", Sources: []string{"m1"}}
	for name, spoil := range map[string]func(*diary){
		"not JSON":       func(d *diary) { d.answers(memorybank.Extraction{}, memorybank.ErrBadAnswer) },
		"made-up source": func(d *diary) { d.answers(memorybank.Extraction{Facts: []memorybank.ProposedFact{madeUp}}, nil) },
		"far too many": func(d *diary) {
			d.answers(memorybank.Extraction{Facts: slices.Repeat([]memorybank.ProposedFact{cited}, 501)}, nil)
		},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDiary(t, lessons)
			spoil(d)
			apitest.Equal(t, "failed", d.tell("first", day(1), saidOulu).Failed, 1)
			apitest.Equal(t, "calls at once", len(d.requests), 1)
			givenUp := 0
			for range 10 {
				givenUp += d.sweep().GivenUp
			}
			apitest.Equal(t, "calls in all", len(d.requests), 5)
			apitest.Equal(t, "given up", givenUp, 1)
			apitest.Equal(t, "what is kept", d.texts(history), saidOulu)

			d.answer = nil
			d.tell("second", day(9), saidTartu)
			apitest.Equal(t, "what follows", d.texts(factHistory), tartu)
			report, err := d.Distil(t.Context(), memorybank.Backlog{App: user.App, Again: true})
			must(t, err)
			apitest.Equal(t, "read on request", report.Messages, 1)
			apitest.Equal(t, "the facts then", d.texts(factHistory), tartu+" | "+oulu)
		})
	}
}

func TestAnOutageGivesNothingUp(t *testing.T) {
	for _, failure := range []error{errors.New("down"), &sessionstore.BudgetError{}} {
		d := newDiary(t, lessons)
		d.answers(memorybank.Extraction{}, failure)
		report := d.tell("first", day(1), saidOulu)
		apitest.Equal(t, "it waits for the budget", report.Waiting == 1, errors.Is(failure, sessionstore.ErrBudget))
		for range 10 {
			d.sweep()
		}
		d.answer = nil
		apitest.Equal(t, "facts", d.sweep().Facts, 1)
	}
}

func TestOneMessageThatSpoilsAnswersCostsFewOthers(t *testing.T) {
	d := newDiary(t, nil)
	d.answer = func(request memorybank.ExtractRequest) (answer memorybank.Extraction, _ error) {
		if strings.Contains(fmt.Sprint(request.Messages), "spoiler") {
			return answer, memorybank.ErrBadAnswer
		}
		return answer, nil
	}
	lines := slices.Repeat([]string{"Hello"}, 200)
	lines[120] = "spoiler"
	total := d.tell("s", day(1), lines...)
	for range 20 {
		total.Add(d.sweep())
	}
	apitest.Equal(t, "read and given up", fmt.Sprint(total.Messages, total.GivenUp), "175 25")
}

func TestAModelWithLittleRoomIsAskedWithLess(t *testing.T) {
	d := newDiary(t, nil)
	d.answer = func(request memorybank.ExtractRequest) (answer memorybank.Extraction, _ error) {
		if len(fmt.Sprint(request.Messages)) > 6000 {
			return answer, sessionstore.ErrTooLarge
		}
		return answer, nil
	}
	report := d.tell("s", day(1), slices.Repeat([]string{strings.Repeat("word ", 100)}, 100)...)
	apitest.Equal(t, "the report", report, memorybank.DistilReport{Messages: 100})
}

// stockUsers saves a message for each of many users, with no model, among other records of the manifests' class.
func stockUsers(t *testing.T, database backend.Backend, app string, users, others int) {
	plain := builtin.New(database, builtin.Options{})
	for i := range users {
		b := batch("old", 1, saidOulu)
		b.Session.App, b.Session.User = app, fmt.Sprint("u", i)
		save(t, plain, b)
	}
	var writes []backend.Write
	for i := range others {
		key := backend.Key{Partition: backend.Partition{App: app, User: fmt.Sprint("other", i)}, ID: "user"}
		writes = append(writes, backend.Write{Key: key, If: backend.Any, Data: []byte(record.Header + "{}"), Due: record.Anchor(key)})
	}
	for chunk := range slices.Chunk(writes, 400) {
		_, err := database.Commit(t.Context(), chunk)
		must(t, err)
	}
}

func TestTheSweepFindsMessagesThatWereSavedWithNoModel(t *testing.T) {
	onEachBackend(t, func(t *testing.T, open func(*testing.T) backend.Backend) {
		d := diaryOn(t, open(t), lessons)
		stockUsers(t, d.database, user.App, 40, 450)
		apitest.Equal(t, "facts of the first sweep", d.sweep().Facts, 40)

		// An idle sweep reads one page of the class, so three go round it.
		save(t, builtin.New(d.database, builtin.Options{}), d.talk("later", day(9), "I have a cat."))
		apitest.Equal(t, "facts of the next three", d.sweep().Facts+d.sweep().Facts+d.sweep().Facts, 1)
		apitest.Equal(t, "calls", len(d.requests), 41)
	})
}

func TestDistillingAnAppGoesOnFromItsToken(t *testing.T) {
	d := newDiary(t, nil)
	stockUsers(t, d.database, "shop", 300, 0)
	stockUsers(t, d.database, "other", 5, 0)
	backlog := memorybank.Backlog{App: "shop"}
	var total memorybank.DistilReport
	for requests := 1; ; requests++ {
		ctx, cancel := context.WithCancel(t.Context())
		var calls atomic.Int64
		d.answer = func(memorybank.ExtractRequest) (answer memorybank.Extraction, _ error) {
			if calls.Add(1) == 70 {
				cancel()
			}
			return answer, nil
		}
		report, err := d.Distil(ctx, backlog)
		cancel()
		must(t, err)
		total.Add(report)
		backlog.Token = report.Next
		if report.Next == "" {
			apitest.Equal(t, "requests", requests, 5)
			break
		}
	}
	apitest.Equal(t, "messages and calls", fmt.Sprint(total.Messages, len(d.requests)), "300 300")
	_, err := d.Distil(t.Context(), memorybank.Backlog{App: "shop", Token: "x"})
	apitest.Equal(t, "a bad token is refused", errors.Is(err, sessionstore.ErrInvalid), true)
}

func TestASweepStopsAskingAModelThatIsDown(t *testing.T) {
	d := newDiary(t, nil)
	stockUsers(t, d.database, "shop", 50, 0)
	d.answers(memorybank.Extraction{}, errors.New("down"))
	d.sweep()
	apitest.Equal(t, fmt.Sprint(len(d.requests), " calls are few"), len(d.requests) <= 12, true)
	d.answer = nil
	apitest.Equal(t, "messages, once it is up", d.sweep().Messages, 50)
}

func TestAnAnswerThatComesAfterAnEraseIsDropped(t *testing.T) {
	d := newDiary(t, nil)
	d.answer = func(memorybank.ExtractRequest) (memorybank.Extraction, error) {
		must(t, d.ForgetUser(t.Context(), user))
		return memorybank.Extraction{Facts: []memorybank.ProposedFact{{Text: oulu, Sources: []string{"m1"}}}}, nil
	}
	d.tell("s", day(1), saidOulu)
	apitest.Equal(t, "the records", d.stored(), "")
}
