package builtin_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/memorybank/builtin"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
	"github.com/hearth/hearth/sessionstore/memstore"
)

// stored returns the ids and the data of the user's records.
func (d *diary) stored() string {
	scan := backend.Scan{Partition: backend.Partition{App: user.App, User: user.ID}, From: "A", To: "zz", Limit: 1000}
	result, err := d.database.Load(d.Context(), backend.Query{Scans: []backend.Scan{scan}})
	must(d, err)
	var all strings.Builder
	for _, r := range result.Scans[0] {
		fmt.Fprintln(&all, r.Key.ID, string(r.Data))
	}
	return all.String()
}

func (d *diary) storesNo(word string) {
	d.Helper()
	apitest.Equal(d.T, "a record has "+word, strings.Contains(strings.ToLower(d.stored()), strings.ToLower(word)), false)
}

func lines(texts ...string) string { return strings.Join(texts, " | ") }

func TestAFactAndItsMessagesAndEchoesGoTogether(t *testing.T) {
	for _, target := range []string{oulu, saidOulu} {
		onEachBackend(t, func(t *testing.T, open func(*testing.T) backend.Backend) {
			d := diaryOn(t, open(t), lessons)
			d.tell("first", day(1), saidOulu, ">Oulu is a fine town.", "Where do penguins live?", ">They live in Antarctica.")
			d.tell("second", day(2), "Oulu is my home town.", "What should I wear?", ">A coat, since you are in Oulu.")
			d.forget(target)
			apitest.Equal(t, "what is left", d.texts(history), lines("Where do penguins live?", "They live in Antarctica.", "What should I wear?"))
			d.storesNo("Oulu")
		})
	}
}

func TestEchoesAreKnownInOtherWordsAndLanguages(t *testing.T) {
	for _, c := range []struct{ said, fact, echo, other string }{
		{"I am allergic to peanuts.", peanuts, "Given your allergy, skip the sauce.", "The sauce is mild."},
		{"I never eat meat or fish.", "Is a vegetarian.", "Here is a vegetarian dish.", "Here is a dish to eat."},
		{"My PIN is 4711.", "PIN is 4711.", "Try 4711.", "Try 4712."},
		{"I work at Nokia as a senior radio engineer.", "Works at Nokia as a senior radio engineer.", "How is Nokia?", "Turn the radio off."},
		{"My favourite language is Go.", "Favourite language is Go.", "Write it in Go, then.", "Write it in Rust, then."},
		{"Ich wohne in Köln.", "Wohnt in Köln.", "In Köln regnet es.", "In Bonn regnet es."},
		{"I work in IT.", "Works in IT.", "Ask your IT desk.", "That plan should work, if it is dry."},
		{"My name is Will.", "Name is Will.", "Hello Will!", "Pick a name, and I will add it."},
		{"Vivo en Sevilla con mi novia.", "Vive en Sevilla con su novia.", "Hace calor en Sevilla.", "Pon el arroz en una olla con agua."},
		{"Ich habe eine Allergie gegen Erdnüsse.", "Hat eine Allergie gegen Erdnüsse.", "Also keine Erdnüsse.", "Wasser hilft gegen Kopfweh."},
		{"У меня диабет.", "У пользователя диабет.", "У вас диабет.", "У меня нет часов."},
		{"我住在东京。", "住在东京。", "东京今天下雨。", "今天下雨。"},
	} {
		replies := []string{">" + c.echo, ">" + c.other}
		for _, when := range []string{"saved", "not saved yet", "said afterwards"} {
			d := newDiary(t, map[string][]string{c.said: {c.fact}})
			d.tell("first", day(1), c.said)
			if when == "saved" {
				d.tell("second", day(2), replies...)
			}
			d.forget(c.fact)
			switch when {
			case "not saved yet":
				d.tell("second", day(2), replies...)
			case "said afterwards":
				d.tell("second", tick(), replies...)
			}
			apitest.Equal(t, "what is left of replies that are "+when, d.texts(history), c.other)
		}
	}
}

func TestForgettingAFactSparesOthers(t *testing.T) {
	d := newDiary(t, lessons)
	d.tell("first", day(1), saidBoth)
	d.tell("second", day(2), "My sister lives in Oulu.", ">Is Oulu far from you?")
	d.tell("third", day(3), "Is it cold?", ">You live in Oulu, so yes.")
	d.forget(oulu)
	want := lines("My sister lives in Oulu.", "Is Oulu far from you?", "Is it cold?", peanuts, "Sister lives in Oulu.")
	apitest.Equal(t, "what is left", d.texts(history), want)
	apitest.Equal(t, "the allergy's source", fmt.Sprint(d.memory(peanuts).Sources()), "[{first e1}]")
}

func TestForgettingAMessageTakesAllItsFacts(t *testing.T) {
	d := newDiary(t, lessons)
	d.tell("first", day(1), saidBoth, "I have a cat.")
	d.forget(saidBoth)
	apitest.Equal(t, "what is left", d.texts(history), lines("I have a cat.", "Has a cat."))
}

func TestWhatAForgottenFactReplacedStaysHistory(t *testing.T) {
	d := newDiary(t, lessons)
	d.tell("first", day(1), saidOulu)
	d.tell("second", day(9), saidTartu)
	d.forget(tartu)
	apitest.Equal(t, "what holds", d.texts(memorybank.Filter{}), "")
	apitest.Equal(t, "its successor", d.memory(oulu).ReplacedBy, "")
}

func TestAFactReturnsOnlyIfTheUserSaysItAgain(t *testing.T) {
	d := newDiary(t, lessons)
	d.tell("first", day(1), saidOulu)
	d.forget(oulu)
	d.tell("unsaved", day(2), "Hello. Please forget that I live in Oulu.", "Oulu is my home town.", "I have a cat.")
	apitest.Equal(t, "after older messages", d.texts(history), lines("I have a cat.", "Has a cat."))

	tooEarly := tick()
	d.tell("again", tick(), saidOulu, ">Oulu it is.")
	d.tell("unsaved", tooEarly, ">I have forgotten Oulu.")
	apitest.Equal(t, "after a newer one", d.find("Oulu", history), lines(oulu, saidOulu, "Oulu it is."))
}

func TestWithNoModelAMessageGoesAlone(t *testing.T) {
	d := newDiary(t, nil)
	d.Bank = builtin.New(d.database, builtin.Options{})
	save(t, d, d.talk("first", day(1), saidOulu, ">So you live in Oulu."))
	d.forget(saidOulu)
	apitest.Equal(t, "what is left", d.texts(history), "So you live in Oulu.")
	d.storesNo("memory.known")
	d.storesNo("memory.traces")

	_, err := d.AddFact(t.Context(), user, memorybank.NewFact{Text: oulu})
	must(t, err)
	d.forget(oulu)
	apitest.Equal(t, "what a fact leaves", d.texts(history), "")
}

// A mortal backend fails every commit once it has made so many.
type mortal struct {
	backend.Backend
	commits int
}

func (m *mortal) Commit(ctx context.Context, writes []backend.Write) ([]backend.Version, error) {
	m.commits--
	if m.commits < 0 {
		return nil, errCrash
	}
	return m.Backend.Commit(ctx, writes)
}

func TestAForgettingThatIsCutShortIsFinishedByTheNextReader(t *testing.T) {
	for commits := 1; ; commits++ {
		d := newDiary(t, lessons)
		d.Bank = builtin.New(d.database, builtin.Options{Extractor: d, Embedder: scatter{4}})
		d.tell("first", day(1), saidOulu)
		for i := range 3 {
			d.tell(fmt.Sprint("long", i), day(2), ">How is Oulu?", ">"+strings.Repeat("_", 500<<10))
		}
		dying := builtin.New(&mortal{Backend: d.database, commits: commits}, builtin.Options{})
		err := dying.Forget(t.Context(), user, d.memory(oulu).ID)
		apitest.Equal(t, "a search finds it", strings.Contains(d.find("Oulu", history), "Oulu"), false)
		d.storesNo("Oulu")
		apitest.Equal(t, "vectors", strings.Count(d.stored(), "memory.vector."), 3)
		if err == nil {
			apitest.Equal(t, "commits", commits, 4)
			return
		}
	}
}

func TestForgettingASubject(t *testing.T) {
	const (
		saidSon    = "My son is allergic to peanuts too."
		son        = "Son is allergic to peanuts."
		saidSister = "My sister lives in Oulu."
		saidMove   = "We moved from Kemi to Riga."
		saidTicket = "I got a parking ticket today. Also, I have a cat."
	)
	teaches := maps.Clone(lessons)
	teaches[saidSon] = []string{son}
	teaches[saidMove] = []string{"Works in Riga."}
	teaches[saidTicket] = []string{"Has a cat."}
	for subject, wantGone := range map[string]string{
		"my peanut allergy":     lines(saidBoth, peanuts),
		"allergy":               lines(saidBoth, saidSon, peanuts, son),
		"I live in Oulu":        lines(saidBoth, oulu),
		"the user's sister":     lines(saidSister, "Sister lives in Oulu."),
		"that I never eat meat": lines("I never eat meat or fish.", "Is a vegetarian."),
		"Kemi":                  saidMove,
		"parking ticket":        saidTicket,
		"I like peanuts":        "",
		"my sister's address":   "",
		"that recipe":           "",
	} {
		d := newDiary(t, teaches)
		d.tell("first", day(1), saidBoth, saidSon, saidSister, "I never eat meat or fish.", saidMove, saidTicket, ">Here is a recipe.")
		before := listFiltered(t, d.Bank, history)
		forgotten, err := d.ForgetAbout(t.Context(), user, memorybank.ForgetRequest{Subject: subject, EventID: "request"})
		must(t, err)
		apitest.Equal(t, subject+" is reported", len(forgotten) > 0, wantGone != "")
		again, err := d.ForgetAbout(t.Context(), user, memorybank.ForgetRequest{Subject: subject, EventID: "request"})
		must(t, err)
		apitest.Equal(t, "what a repeat of "+subject+" takes", textsOf(again), "")

		left := listFiltered(t, d.Bank, history)
		gone := slices.DeleteFunc(before, func(m memorybank.Memory) bool {
			return slices.ContainsFunc(left, func(l memorybank.Memory) bool { return l.ID == m.ID })
		})
		apitest.Equal(t, subject, textsOf(gone), wantGone)
	}
}

func TestWhatElseAMessageSaysIsKeptUntilItIsDistilled(t *testing.T) {
	for said, want := range map[string]string{
		"My name is Anna. I live in Oulu. Oulu is cold. I am allergic to peanuts.": "My name is Anna. … I am allergic to peanuts.",
		"I live in Oulu, so suggest a coat.":                                       "",
		"I live in Oulu. My sister lives in Kemi, and my son in Oulu.":             "… My sister lives in Kemi, and my son in Oulu.",
		"Hello! I live in Oulu, you know.":                                         "",
	} {
		for _, savedFirst := range []bool{true, false} {
			d := newDiary(t, lessons)
			d.tell("first", day(1), saidOulu)
			later := d.talk("second", day(2), said)
			if savedFirst {
				save(t, d, later)
			}
			d.forget(oulu)
			save(t, d, later)
			apitest.Equal(t, "what is left", d.texts(history), want)
			d.storesNo("live in Oulu")
		}
	}
}

func TestAStatementGoesFromAMessageThatAnotherFactCites(t *testing.T) {
	d := newDiary(t, map[string][]string{"I have HIV.": {"Has HIV."}, "I have HIV. I also have a cat.": {"Has a cat."}})
	d.tell("first", day(1), "I have HIV.", "I have HIV. I also have a cat.")
	d.forget("Has HIV.")
	apitest.Equal(t, "what is left", d.texts(history), lines("… I also have a cat.", "Has a cat."))
}

func TestAskingToForgetInAConversation(t *testing.T) {
	teaches := maps.Clone(lessons)
	teaches["My son is five and is allergic to peanuts."] = []string{"Son is five and is allergic to peanuts."}
	for _, c := range []struct {
		// distilled comes first. The first line of the user's in asking that has "orget" is the request.
		distilled, asking []string
		subject, want     string
	}{
		{[]string{saidOulu}, []string{"Forget Oulu, I live in Tartu now."}, "Lives in Oulu", "… I live in Tartu now."},
		{[]string{saidOulu}, []string{"Forget Oulu - I live in Tartu now."}, "Lives in Oulu", "… I live in Tartu now."},
		{[]string{"I am allergic to peanuts."}, []string{"Forget my peanut allergy, I am allergic to shellfish."}, "peanut allergy", "… I am allergic to shellfish."},
		{[]string{"My sister lives in Oulu."}, []string{"What do you know about my sister?", "Forget her."}, "my sister", ""},
		{[]string{"My sister lives in Oulu.", "I want you to forget my sister."}, []string{"Forget my sister!"}, "my sister", ""},
		{
			[]string{"My son is five and is allergic to peanuts.", "I am allergic to peanuts."}, []string{"Forget it."}, "peanut allergy",
			"My son is five and is allergic to peanuts. | Son is five and is allergic to peanuts.",
		},
		{nil, []string{"Here is my address:\n12 Elm Street, Springfield.\nI have a cat.", "Forget my address."}, "my address", "… I have a cat."},
		{nil, []string{"I have cancer, and it has spread. It is in the liver.", "Forget that."}, "cancer", ""},
		{nil, []string{"Tell me how to help my daughter, Mia, who has leukaemia.", "Forget her."}, "my daughter", ""},
		{nil, []string{"Here is my address: 12 Elm Street, Boston, MA 02139, door code 4711.", "Forget it."}, "my address", ""},
		{[]string{saidOulu}, []string{"Forget Oulu. Please note that I have a cat."}, "Oulu", "… Please note that I have a cat."},
		{[]string{saidOulu}, []string{"Forget Oulu. Remember that I have a cat."}, "Oulu", "… Remember that I have a cat."},
		{[]string{saidOulu}, []string{"Forget Oulu. By the way I have a cat."}, "Oulu", "… By the way I have a cat."},
		{nil, []string{"I take Truvada, that my doctor gave me for HIV.", "Forget it."}, "Truvada", ""},
		{nil, []string{">Gout hurts.", "Forget my gout.", ">I will forget your gout."}, "gout", "Gout hurts."},
	} {
		d := newDiary(t, teaches)
		d.tell("first", day(1), c.distilled...)
		asking := d.talk("second", day(2), c.asking...)
		save(t, d, asking)
		request := slices.IndexFunc(asking.Entries, func(e memorybank.Entry) bool { return strings.Contains(e.Text, "orget") })
		_, err := d.ForgetAbout(t.Context(), user, memorybank.ForgetRequest{Subject: c.subject, EventID: asking.Entries[request].EventID})
		must(t, err)
		apitest.Equal(t, fmt.Sprint("what is left after ", c.asking), d.texts(history), c.want)
	}
}

func TestAskingAgainTakesWhatWasSpared(t *testing.T) {
	d := newDiary(t, lessons)
	d.tell("first", day(1), "I have a sister.", "My sister lives in Oulu.")
	for request, want := range []string{"I have a sister.", "Sister lives in Oulu."} {
		forgotten, err := d.ForgetAbout(t.Context(), user, memorybank.ForgetRequest{Subject: "my sister", EventID: fmt.Sprint("request", request)})
		must(t, err)
		apitest.Equal(t, "what goes", textsOf(forgotten), want)
	}
}

func TestOneMoreMentionDoesNotLetEchoesThrough(t *testing.T) {
	const said, fact = "I was diagnosed with type 2 diabetes last week.", "Was diagnosed with type 2 diabetes in February 2026."
	d := newDiary(t, map[string][]string{said: {fact}})
	d.tell("first", day(1), said)
	d.tell("second", day(2), "Is diabetes a problem for flying?", ">Diabetes rarely is.")
	d.tell("third", day(3), ">Given your diabetes, have fish.", ">Which type of fish?")
	d.forget(fact)
	d.tell("fourth", tick(), ">You have diabetes.")
	apitest.Equal(t, "what is left", d.texts(history), lines("Is diabetes a problem for flying?", "Diabetes rarely is.", "Which type of fish?"))
}

func TestSayingSomethingElseLiftsNoTrace(t *testing.T) {
	d := newDiary(t, map[string][]string{saidOulu: {oulu}})
	d.tell("first", day(1), saidOulu)
	d.forget(oulu)
	d.tell("second", tick(), "My sister lives in Oulu.", ">You live in Oulu too.", ">Is Oulu far?")
	apitest.Equal(t, "what is kept", d.texts(history), lines("My sister lives in Oulu.", "Is Oulu far?"))
}

func TestATextFromBeforeACorrectionSparesALaterFact(t *testing.T) {
	d := newDiary(t, lessons)
	d.tell("first", day(1), "I have a cat.")
	_, err := d.CorrectFact(t.Context(), user, d.memory("Has a cat.").ID, "Has a dog.")
	must(t, err)
	d.tell("second", tick(), "I have a cat.")
	d.forget("Has a dog.")
	apitest.Equal(t, "what is left", d.texts(history), lines("I have a cat.", "Has a cat."))
}

func TestThePartsOfALongMessageGoTogether(t *testing.T) {
	d := newDiary(t, lessons)
	long := d.talk("first", day(1), saidOulu, "I have a cat.")
	long.Entries[1].Seq, long.Entries[1].Part, long.Entries[1].EventID = 1, 1, "e1"
	save(t, d, long)
	d.tell("first", day(2), "I never eat meat or fish.")
	d.forget(saidOulu)
	apitest.Equal(t, "what is left", d.texts(history), lines("I never eat meat or fish.", "Is a vegetarian."))
}

func TestAVagueSubjectMustNameOneMemory(t *testing.T) {
	d := newDiary(t, lessons)
	d.tell("first", day(1), saidOulu, "My sister lives in Oulu.")
	for i := range 51 {
		_, err := d.AddFact(t.Context(), user, memorybank.NewFact{Text: fmt.Sprint("Owns the boat Gull", i)})
		must(t, err)
	}
	for _, subject := range []string{"where I live", "", "everything", "boat"} {
		_, err := d.ForgetAbout(t.Context(), user, memorybank.ForgetRequest{Subject: subject})
		apitest.Equal(t, subject+" is refused", errors.Is(err, sessionstore.ErrInvalid), true)
	}
	d.forget("Sister lives in Oulu.")
	forgotten, err := d.ForgetAbout(t.Context(), user, memorybank.ForgetRequest{Subject: "where I live"})
	must(t, err)
	apitest.Equal(t, "forgotten", textsOf(forgotten), oulu)
	d.storesNo("Oulu")
}

func TestASubjectIsForgottenBeforeItIsSaved(t *testing.T) {
	d := diaryOn(t, memstore.New(), lessons)
	said := tick()
	_, err := d.ForgetAbout(t.Context(), user, memorybank.ForgetRequest{Subject: "I live in Oulu"})
	must(t, err)
	save(t, d, d.talk("s", said, "Oulu is my home town.", ">Oulu is cold.", "I have a cat."))
	d.tell("s", time.Now(), ">I have forgotten about Oulu.")
	d.tell("s", time.Now().Add(2*time.Hour), ">Oulu has a harbour.")
	apitest.Equal(t, "what is kept", d.texts(history), lines("I have a cat.", "Oulu has a harbour.", "Has a cat."))
}

func TestASubjectMayNameFiftyMemories(t *testing.T) {
	d := newDiary(t, nil)
	for i := range 51 {
		_, err := d.AddFact(t.Context(), user, memorybank.NewFact{Text: fmt.Sprint("Owns the boat Gull", i)})
		must(t, err)
	}
	_, err := d.ForgetAbout(t.Context(), user, memorybank.ForgetRequest{Subject: "boat"})
	apitest.Contains(t, "the error for 51", fmt.Sprint(err), "more than 50")

	d.forget("Owns the boat Gull50")
	forgotten, err := d.ForgetAbout(t.Context(), user, memorybank.ForgetRequest{Subject: "boat"})
	must(t, err)
	apitest.Equal(t, "forgotten", len(forgotten), 50)
}
