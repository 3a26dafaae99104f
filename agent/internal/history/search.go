package history

import (
	"reflect"
	"slices"

	"google.golang.org/genai"

	"github.com/hearth/hearth/sessionstore"
)

// This file searches for a Repair after a provider has refused a request. An overflow is met with
// ever lower limits. Any other refusal is met with a list of repairs, from the least loss to the most.

const (
	// maxSteps bounds one search. It keeps a turn within ten refused calls, even if a few agents are refused side by side.
	maxSteps = 8
	// tinyHistoryBytes is less than any model takes. If so small a history overflows, its size is not the cause.
	tinyHistoryBytes = 512
)

// shrinkPercents is how much of its size a history keeps after each overflow in a row.
var shrinkPercents = []int{70, 50, 35, 25, 12}

// shrunkSize returns the size to try after an overflow, given how many overflows came before it.
func shrunkSize(refusedSize, earlierOverflows int) int {
	i := min(earlierOverflows, len(shrinkPercents)-1)
	return refusedSize * shrinkPercents[i] / 100
}

// A Step is one more request to try.
type Step struct {
	Repair Repair
	// Name says what the step leaves out, for the log.
	Name string
	// Probe tells the caller to send View.MessageAlone first, and to give up if that fails too.
	// The reply to a probe is thrown away.
	Probe bool
}

// A Search looks for the fullest history that a provider takes, after it has refused one.
type Search struct {
	view View
	// overhead is the view's Overhead, plus what tools and callbacks added to the request.
	overhead int

	// initial is the repair that the search began with.
	initial Repair
	// base is initial, plus what overflows have shown. The plainer steps all start from it.
	base Repair
	// last is the repair of the latest request.
	last Repair
	// refused holds the history of each request so far, so that none is sent twice by accident.
	refused [][]*genai.Content

	// stepCount counts all the steps so far, and shrinkCount the attempts to lower the limit.
	stepCount, shrinkCount int
	// blockCount is how many blocks the earlier turns are cut into, to be left out one at a time.
	// It is 0 until the search gets that far.
	blockCount int
	// probed says that a step has asked for the probe. One search probes at most once.
	probed bool
	// unexplained says that there was an overflow which the amount of text does not account for.
	unexplained bool
	// busy says that there was an overflow which other requests may have caused.
	busy bool
}

// NewSearch starts from the repair with which a request was refused.
func NewSearch(view View, repair Repair, overhead int) *Search {
	return &Search{view: view, overhead: overhead, initial: repair, base: repair, last: repair}
}

// Next is told why the latest request failed, and returns what to try next. It reports false if nothing is left.
func (s *Search) Next(refusal Refusal) (Step, bool) {
	refused := s.view.Contents(s.last)
	s.refused = append(s.refused, refused)

	step, ok := s.choose(refusal)
	if !ok {
		return Step{}, false
	}
	step.Probe = s.needsProbe(step)
	if step.Probe {
		s.probed = true
	}
	s.last = step.Repair
	s.stepCount++
	return step, true
}

// needsProbe reports whether to send the message alone before a step.
func (s *Search) needsProbe(step Step) bool {
	if s.probed {
		return false
	}
	// The first step usually works, so it goes without a probe unless it would lose some of the conversation.
	if s.stepCount == 0 && !step.Probe {
		return false
	}
	contents := s.view.Contents(step.Repair)
	isItselfTheProbe := sameContents(contents, s.view.MessageAlone().Contents)
	return !isItselfTheProbe
}

// choose picks the next step by the cause of the refusal.
func (s *Search) choose(refusal Refusal) (Step, bool) {
	stepsLeft := maxSteps - s.stepCount
	if stepsLeft <= 0 {
		return Step{}, false
	}
	isFirst := s.stepCount == 0
	if refusal.Busy {
		s.busy = true
	}
	if refusal.Busy && isFirst {
		// Send the same request again, since the other requests may have ended.
		return Step{Repair: s.last, Name: "nothing"}, true
	}
	if refusal.Cause == Overflow {
		return s.afterOverflow(refusal, stepsLeft)
	}

	step, ok := s.nextPlainer(stepsLeft)
	if !ok {
		return Step{}, false
	}
	// Try the same request once more, in case the failure was temporary. Such a failure
	// must not cost any of the conversation, and an outage must not cost anything at all.
	losesConversation := step.Probe
	mayBeOutage := refusal.Cause == Recurring
	if isFirst && (losesConversation || mayBeOutage) {
		return Step{Repair: s.last, Name: "nothing", Probe: true}, true
	}
	return step, true
}

// afterOverflow returns a smaller request. It saves the last step for one with no history.
func (s *Search) afterOverflow(refusal Refusal, stepsLeft int) (Step, bool) {
	if stepsLeft > 1 {
		step, ok := s.shrink(refusal)
		if ok {
			return step, true
		}
	}
	// Start again from the initial repair. No lower limit has helped, and the history of later turns may well fit.
	lastResort := s.view.withoutHistory(s.initial)
	return s.firstUntried([]Step{lastResort})
}

// shrink returns a step with a lower limit. If the text does not account for the overflow, it first tries one without files.
func (s *Search) shrink(refusal Refusal) (Step, bool) {
	refusedSize := size(s.refused[len(s.refused)-1])
	statedBudget := BytesOfTokens(refusal.Tokens) - s.overhead
	explained := refusal.Tokens > 0 && statedBudget < refusedSize
	if !explained {
		// Drop the files first. Their size is only a guess, and a wrong guess must not cost any text.
		s.unexplained = true
		withoutFiles := s.view.withoutFiles(s.last)
		if s.untried(withoutFiles) {
			s.base = s.view.withoutFiles(s.base)
			return Step{Repair: withoutFiles, Name: "files"}, true
		}
	}

	budget := shrunkSize(refusedSize, s.shrinkCount)
	s.shrinkCount++
	if !explained {
		return s.lowerBudget(budget, tinyHistoryBytes)
	}
	if statedBudget > 0 {
		budget = min(budget, statedBudget)
	}
	return s.lowerBudget(budget, 1)
}

// lowerBudget halves a budget until it gives a history that has not been tried. It does not go below the floor.
func (s *Search) lowerBudget(budget, floor int) (Step, bool) {
	budget = max(budget, floor)
	for budget >= floor {
		limit := limitOf(budget, s.view.Overhead)
		smaller := s.last.Merge(Repair{Limit: limit})
		smaller.fillsBudget = true
		if s.untried(smaller) {
			s.base.Limit = smaller.Limit
			s.base.fillsBudget = true
			return Step{Repair: smaller, Name: "what does not fit"}, true
		}
		budget /= 2
	}
	return Step{}, false
}

// nextPlainer returns the next step for a refusal whose cause is not known.
// It saves the final steps for the last resorts, so that a search always reaches them.
func (s *Search) nextPlainer(stepsLeft int) (Step, bool) {
	lastResorts := []Step{s.view.withoutWindow(s.base), s.view.withoutHistory(s.base)}
	spareSteps := stepsLeft - len(lastResorts)
	if spareSteps <= 0 {
		affordable := lastResorts[len(lastResorts)-stepsLeft:]
		return s.firstUntried(affordable)
	}

	plainer := s.view.plainerSteps(s.base)
	step, ok := s.firstUntried(plainer)
	if ok {
		return step, true
	}

	// Spend the spare steps on leaving out one block of earlier turns at a time.
	if s.blockCount == 0 {
		s.blockCount = spareSteps
	}
	withoutBlocks := s.view.withoutBlocks(s.base, s.blockCount)
	return s.firstUntried(slices.Concat(withoutBlocks, lastResorts))
}

func (s *Search) firstUntried(steps []Step) (Step, bool) {
	for _, step := range steps {
		if s.untried(step.Repair) {
			return step, true
		}
	}
	return Step{}, false
}

// untried reports whether a repair gives a history that differs from all those that were refused.
func (s *Search) untried(repair Repair) bool {
	contents := s.view.Contents(repair)
	for _, refused := range s.refused {
		if sameContents(contents, refused) {
			return false
		}
	}
	return true
}

func sameContents(a, b []*genai.Content) bool { return reflect.DeepEqual(a, b) }

// Lasting reports whether later turns should keep the accepted repair too.
// They should not if other requests may have caused an overflow.
func (s *Search) Lasting() bool { return !s.busy }

// Accepted returns the repair to remember, once the provider has taken the latest step.
func (s *Search) Accepted() Repair {
	repair := s.last
	repair.fillsBudget = false
	if repair.Limit == s.initial.Limit {
		return repair
	}

	message := s.view.message
	if s.unexplained && slices.ContainsFunc(message.Content.Parts, isFile) {
		// The message's own file may be what left so little room. So later turns lose that file, and keep the old limit.
		repair.Limit = s.initial.Limit
		return repair.with(noFiles, []*sessionstore.Event{message})
	}

	repair.Limit = s.acceptedLimit()
	// The request was taken without the earlier files, so they must not come back when a summary makes room.
	eventsWithFiles := slices.DeleteFunc(slices.Clone(s.view.earlier), hasNoFiles)
	return repair.with(noFiles, eventsWithFiles)
}

// acceptedLimit estimates the model's limit from the request that it took.
func (s *Search) acceptedLimit() Limit {
	// Only the size that was taken is sure to fit. Allow a tenth less, since other text of that size may have more tokens.
	taken := s.view.Contents(s.last)
	sure := size(taken) * 9 / 10

	// What was taken may be far less than the step's budget. Half of that budget
	// is likely to fit if a stated limit explained the overflow, and a quarter if not.
	likely := s.last.Budget(s.view.Overhead) / 2
	if s.unexplained {
		likely /= 2
	}
	budget := max(sure, likely, 1)

	// Assume that callbacks and tools will add as much to every request, up to half of the request.
	// Anything beyond that half is taken to have come only this once, so it counts as capacity.
	added := max(s.overhead-s.view.Overhead, 0)
	halfOfRequest := (budget + s.overhead) / 2
	addedOnce := max(added-halfOfRequest, 0)
	return limitOf(budget, s.view.Overhead+addedOnce)
}

// plainerSteps lists the first repairs to try for a refusal whose cause is not known, from the least loss to the most.
// No step builds on the one before it, so the step that works leaves out little more than it must.
func (v View) plainerSteps(base Repair) []Step {
	earlier := v.earlier
	current := v.current()
	latest := v.latestExchange()
	asText := v.asText(base)

	return []Step{
		{Name: "the latest files", Repair: base.withEach(noFiles, latest)},
		{Name: "the structure of the latest results", Repair: base.withEach(quotedResults, latest)},
		{Name: "files", Repair: v.withoutFiles(base)},
		{Name: "the structure of the latest calls", Repair: base.withEach(plainText, latest)},
		{Name: "the structure of tool traffic", Repair: asText},
		{Name: "the latest results", Repair: base.withEach(namesOnly, latest)},
		{Name: "earlier tool traffic", Repair: asText.with(namesOnly, earlier)},
		{Name: "this turn's tool traffic", Repair: asText.with(namesOnly, current)},
		{Name: "the last turn", Repair: asText.with(hidden, lastTurnOf(earlier)), Probe: true},
		{Name: "what this turn has said", Repair: asText.with(hidden, current), Probe: true},
		{Name: "the summary", Repair: asText.withoutSummary(v.summary), Probe: true},
	}
}

// withoutBlocks cuts the earlier turns into at most count blocks, and returns a step that hides each block, newest first.
func (v View) withoutBlocks(base Repair, count int) []Step {
	turns := turnsOf(v.earlier)
	if len(turns) < 2 {
		return nil
	}
	turns = turns[:len(turns)-1] // plainerSteps has already tried without the last turn.
	turnsInBlock := (len(turns) + count - 1) / count

	asText := v.asText(base)
	var steps []Step
	for block := range slices.Chunk(turns, turnsInBlock) {
		events := slices.Concat(block...)
		repair := asText.with(hidden, events)
		steps = append(steps, Step{Name: "some earlier turns", Repair: repair, Probe: true})
	}
	slices.Reverse(steps)
	return steps
}

// withoutWindow returns the step that hides all earlier turns. It keeps the summary, and the running turn as text.
func (v View) withoutWindow(base Repair) Step {
	repair := v.asText(base)
	repair = repair.with(hidden, v.earlier)
	return Step{Name: "the window", Repair: repair, Probe: true}
}

// withoutHistory returns the step that keeps only the message, and the names of the tools that this turn has called.
func (v View) withoutHistory(base Repair) Step {
	repair := v.reduceAll(base, hidden)
	repair = repair.withoutSummary(v.summary)
	return Step{Name: "all history", Repair: repair, Probe: true}
}

func (v View) withoutFiles(base Repair) Repair { return v.reduceAll(base, noFiles) }

func (v View) asText(base Repair) Repair { return v.reduceAll(base, plainText) }

// reduceAll adds a reduction of every event that a repair may change.
func (v View) reduceAll(base Repair, level reduction) Repair {
	repair := base.with(level, v.earlier)
	return repair.with(level, v.current())
}

// current returns the events of the running turn that a repair may change.
func (v View) current() []*sessionstore.Event { return slices.Concat(v.clientResults(), v.later) }

// latestExchange returns the agent's last calls in this turn, and all that followed them.
// They are the likeliest cause of a refusal, because the provider has taken all that came before.
func (v View) latestExchange() []*sessionstore.Event {
	for i, event := range slices.Backward(v.later) {
		if event.Author == v.Agent && len(event.Calls()) > 0 {
			return v.later[i:]
		}
	}
	if hasResults(v.message) {
		return v.current()
	}
	return nil
}
