package builtin_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"testing"

	"github.com/hearth/hearth/emulator"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/memorybank/builtin"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
	"github.com/hearth/hearth/sessionstore/memstore"
)

const (
	saidOulu  = "I live in Oulu."
	saidTartu = "We moved to Tartu yesterday."
	saidBoth  = "I live in Oulu, and I am allergic to peanuts."
	oulu      = "Lives in Oulu."
	tartu     = "Lives in Tartu since 8 March 2026."
	peanuts   = "Is allergic to peanuts."
)

var lessons = map[string][]string{
	saidOulu:                    {oulu + "*"},
	saidTartu:                   {tartu + ">" + oulu + "*"},
	saidBoth:                    {oulu + "*", peanuts + "*"},
	"Oulu is my home town.":     {oulu + "*"},
	"I am allergic to peanuts.": {peanuts + "*"},
	"My sister lives in Oulu.":  {"Sister lives in Oulu."},
	"I have a cat.":             {"Has a cat."},
	"I gave the cat away.":      {"-Has a cat."},
	"I never eat meat or fish.": {"Is a vegetarian."},
}

func TestTheLaterFactHoldsAndTheEarlierIsHistory(t *testing.T) {
	onEachBackend(t, func(t *testing.T, open func(*testing.T) backend.Backend) {
		d := diaryOn(t, open(t), lessons)
		d.tell("first", day(1), saidOulu)
		d.tell("second", day(9), saidTartu)

		apitest.Equal(t, "a search", d.find("where do I live?", memorybank.Filter{}), tartu)
		apitest.Equal(t, "a search for the old home", d.find("Oulu", memorybank.Filter{}), "")
		apitest.Equal(t, "the same with history", d.find("Oulu", history), oulu+" | "+saidOulu)
		apitest.Equal(t, "the same for messages", d.find("Oulu", memorybank.Filter{Kind: memorybank.KindMessage, History: true}), saidOulu)
		apitest.Equal(t, "a fact by the words of its source", d.find("moved", factsOnly), tartu)
		apitest.Equal(t, "the list", d.texts(memorybank.Filter{}), saidTartu+" | "+tartu)

		old := d.memory(oulu)
		apitest.Equal(t, "its sources", fmt.Sprint(old.Sources()), "[{first e1}]")
		apitest.Equal(t, "its end", old.ValidUntil, day(9))
		apitest.Equal(t, "its successor", old.ReplacedBy, d.memory(tartu).ID)
		apitest.Equal(t, "its message's end", d.memory(saidOulu).ValidUntil, day(9))
	})
}

func TestAMessageIsShownWhileAnyOfItsFactsHolds(t *testing.T) {
	d := newDiary(t, lessons)
	d.tell("first", day(1), saidBoth)
	d.tell("second", day(9), saidTartu)
	apitest.Equal(t, "the list", d.texts(memorybank.Filter{}), strings.Join([]string{saidBoth, saidTartu, peanuts, tartu}, " | "))
}

func TestAChangeWithinOneCallReplaces(t *testing.T) {
	d := newDiary(t, lessons)
	d.tell("first", day(1), saidOulu, saidTartu, "I have a cat.", "I gave the cat away.")
	apitest.Equal(t, "calls", len(d.requests), 1)
	apitest.Equal(t, "what holds", d.texts(factsOnly), tartu)
}

func TestARetractionThatIsSavedFirstStillCounts(t *testing.T) {
	d := newDiary(t, lessons)
	d.tell("later", day(9), "I gave the cat away.", "The weather is fine.")
	d.tell("earlier", day(1), "I have a cat.")
	apitest.Equal(t, "what holds", d.texts(factsOnly), "")
	apitest.Equal(t, "its end", d.memory("Has a cat.").ValidUntil, day(9))
	apitest.Equal(t, "the messages of the second call", len(d.requests[1].Messages), 2)
}

func TestACorrectionKeepsItsIDAndOutlastsOlderMessages(t *testing.T) {
	d := newDiary(t, lessons)
	d.tell("first", day(1), saidOulu)
	id := d.memory(oulu).ID
	corrected, err := d.CorrectFact(t.Context(), user, id, "Lives in Kemi.")
	must(t, err)
	apitest.Equal(t, "its id", corrected.ID, id)
	apitest.Equal(t, "it is still of the profile", corrected.Profile, true)
	apitest.Equal(t, "the old text's successor", d.memory(oulu).ReplacedBy, id)

	d.tell("late", day(2), "Oulu is my home town.")
	apitest.Equal(t, "the list", d.texts(memorybank.Filter{}), "Lives in Kemi.")

	for text, cause := range map[string]string{oulu: "no longer holds", saidOulu: "is a message"} {
		_, err := d.CorrectFact(t.Context(), user, d.memory(text).ID, "x")
		apitest.Equal(t, "it is the caller's mistake", errors.Is(err, sessionstore.ErrInvalid), true)
		apitest.Contains(t, "the error", err.Error(), cause)
	}
	d.forget("Lives in Kemi.")
	apitest.Equal(t, "what is left of it", d.texts(history), "")
}

func TestTheProfileHasWhatHoldsUpToItsLimit(t *testing.T) {
	d := newDiary(t, lessons)
	_, err := d.AddFact(t.Context(), user, memorybank.NewFact{Text: "Speaks Finnish.", Profile: true})
	must(t, err)
	d.tell("first", day(1), saidBoth, "I have a cat.")
	d.tell("second", day(9), saidTartu)
	profileOf := func() string {
		profile, _, err := d.Recall(t.Context(), user, "", 10)
		must(t, err)
		return textsOf(profile)
	}
	apitest.Equal(t, "the profile", profileOf(), "Speaks Finnish. | "+tartu+" | "+peanuts)

	long := strings.Repeat("ä", memorybank.MaxProfileCharacters-len("Speaks Finnish.")-len(peanuts))
	_, err = d.AddFact(t.Context(), user, memorybank.NewFact{Text: long, Profile: true})
	must(t, err)
	apitest.Equal(t, "a full profile", profileOf(), long+" | Speaks Finnish. | "+peanuts)
}

func TestManyLaterFactsDoNotPushTheFirstOutOfTheProfile(t *testing.T) {
	teaches := maps.Clone(lessons)
	for i := range 100 {
		teaches["Be brief."] = append(teaches["Be brief."], fmt.Sprintf("Prefers short answers on topic %d.*", i))
	}
	d := newDiary(t, teaches)
	d.tell("first", day(1), "I am allergic to peanuts.")
	d.tell("second", day(2), "Be brief.")
	d.tell("third", day(3), saidOulu)
	profile, _, err := d.Recall(t.Context(), user, "", 10)
	must(t, err)
	apitest.Contains(t, "the profile", textsOf(profile), peanuts, oulu)
}

// An overtaken backend runs some work just before its first commit.
type overtaken struct {
	backend.Backend
	first func()
}

func (o overtaken) Commit(ctx context.Context, writes []backend.Write) ([]backend.Version, error) {
	o.first()
	return o.Backend.Commit(ctx, writes)
}

func TestFactsThatAreAddedAtOnceAreAllKept(t *testing.T) {
	onEachBackend(t, func(t *testing.T, open func(*testing.T) backend.Backend) {
		d := diaryOn(t, open(t), nil)
		add := func(bank *builtin.Bank, text string) {
			_, err := bank.AddFact(t.Context(), user, memorybank.NewFact{Text: text})
			must(t, err)
		}
		add(d.Bank, "One.")
		slow := overtaken{Backend: d.database, first: sync.OnceFunc(func() { add(d.Bank, "Two.") })}
		add(builtin.New(slow, builtin.Options{}), "Three.")
		apitest.Equal(t, "the facts", d.texts(history), "One. | Two. | Three.")
	})
}

func TestAFullBookRefusesMoreAndLosesNothing(t *testing.T) {
	d := newDiary(t, nil)
	d.answer = func(request memorybank.ExtractRequest) (answer memorybank.Extraction, _ error) {
		for i := range 220 {
			text := fmt.Sprintf("%-4000s.", fmt.Sprint(request.Messages[0].Text, "x", i))
			answer.Facts = append(answer.Facts, memorybank.ProposedFact{Text: text, Sources: []string{"m1"}})
		}
		return answer, nil
	}
	for _, session := range []string{"a", "b", "c"} {
		apitest.Equal(t, "facts", d.tell(session, day(1), "about"+session).Facts, 220)
	}
	apitest.Contains(t, "the report", d.tell("d", day(1), "aboutd").Cause, "fill the 2700 KiB")
	apitest.Equal(t, "facts", len(listFiltered(t, builtin.New(d.database, builtin.Options{}), factsOnly)), 660)

	for i := 0; ; i++ {
		_, err := d.AddFact(t.Context(), user, memorybank.NewFact{Text: fmt.Sprintf("%-4000d.", i)})
		if errors.Is(err, sessionstore.ErrTooLarge) {
			break
		}
		must(t, err)
	}
	calls := len(d.requests)
	for range 10 {
		apitest.Equal(t, "failed", d.distil().Failed, 1)
	}
	apitest.Equal(t, "calls for a full book", len(d.requests), calls)

	d.forget("abouta")
	d.forget("aboutb")
	apitest.Equal(t, "facts, once there is room", d.distil().Facts, 220)
	apitest.Contains(t, "a search", d.find("aboutcx7", factsOnly), "aboutcx7 ")
}

// manyFacts answers with a fact of ordinary length for every tenth message.
func manyFacts(request memorybank.ExtractRequest) (answer memorybank.Extraction, _ error) {
	for i, message := range request.Messages {
		if i%10 == 0 {
			text := fmt.Sprintf("Has kept fact%sx%d in a drawer of the old writing desk since 8 May 2026.", request.Session.ID, i)
			answer.Facts = append(answer.Facts, memorybank.ProposedFact{Text: text, Sources: []string{message.ID}, Profile: i == 0})
		}
	}
	return answer, nil
}

func TestAThousandFactsCostTwoMoreReads(t *testing.T) {
	cloud := emulator.New(t)
	cloud.NeedFirestore(t)
	d := diaryOn(t, cloud.Backend(), nil)
	d.answer = manyFacts
	fill(t, d.Bank, 10_000)
	apitest.Equal(t, "facts", d.distil().Facts, 1000)

	bank := builtin.New(cloud.Backend(), builtin.Options{})
	readsOf := func(query string) int {
		cloud.Proxy.Reset()
		profile, found, err := bank.Recall(t.Context(), user, query, 20)
		must(t, err)
		apitest.Equal(t, "there is a profile", len(profile) > 0, true)
		apitest.Contains(t, "the results", textsOf(found), query)
		return cloud.Proxy.Counts().Reads
	}
	// The manifest and four segments take 5 reads, and the manifest alone 1.
	apitest.Equal(t, "a cold search's reads", readsOf("facts7x10"), 5+2)
	apitest.Equal(t, "a warm search's reads", readsOf("landmark99"), 1+1)
}

func BenchmarkForgetAmongTenThousand(b *testing.B) {
	d := &diary{answer: manyFacts}
	bank := builtin.New(memstore.New(), builtin.Options{Extractor: d})
	fill(b, bank, 10_000)
	_, err := bank.Distil(b.Context(), memorybank.Backlog{})
	must(b, err)
	for i := 0; b.Loop(); i++ {
		fact, err := bank.AddFact(b.Context(), user, memorybank.NewFact{Text: fmt.Sprint("Owns boat", i)})
		must(b, err)
		must(b, bank.Forget(b.Context(), user, fact.ID))
	}
}
