package history

import (
	"cmp"
	"reflect"
	"slices"

	"google.golang.org/genai"

	"github.com/hearth/hearth/sessionstore"
)

const (
	// maxSteps keeps a turn within ten refused calls, with a few agents refused side by side.
	maxSteps = 8
	// denseBytesPerToken turns a stated limit into bytes. It is low, to leave room for JSON and for the reply.
	denseBytesPerToken = 3
	// tinyHistory is less than any model takes. If a history of that size overflows, its size is not the cause.
	tinyHistory = 512
)

// shrinkPercents is how much of its size a history keeps after each overflow in a row.
var shrinkPercents = []int{70, 50, 35, 25, 12}

// A Step is one more request to try.
type Step struct {
	Repair Repair
	// Name says what it leaves out, for the log.
	Name string
	// Probe says to send View.Alone first, and to give up if that fails too. Its reply is of no use.
	Probe bool
}

// A Search looks for the fullest history that a provider takes, after it has refused one.
type Search struct {
	view View
	// overhead is the view's, with what tools and callbacks added to the request.
	overhead int
	// known is the repair that the search began with. base adds what overflows have shown, and is a part of every step.
	initial, base Repair
	// last is the repair of the latest request, and refused holds the history of each.
	last    Repair
	refused [][]*genai.Content

	stepCount, shrinkCount int
	// blocks is how many parts the window is tried without, one at a time. It is set when their turn comes.
	blocks int
	probed bool
	// unexplained says that the amount of text does not account for an overflow.
	unexplained bool
	// busy says that the search has met an overflow which may pass.
	busy bool
}

// NewSearch starts from the repair with which a request was refused.
func NewSearch(view View, repair Repair, overhead int) *Search {
	return &Search{view: view, overhead: overhead, initial: repair, base: repair, last: repair}
}

// Next takes in why the latest request failed, and returns what to try next, if anything is left.
func (s *Search) Next(refusal Refusal) (Step, bool) {
	s.refused = append(s.refused, s.view.Contents(s.last))
	step, ok := s.choose(refusal)
	if !ok {
		return Step{}, false
	}
	// The first step is usually the last, so it is spared the probe unless it would lose some of the conversation.
	wantProbe := step.Probe || s.stepCount > 0
	isProbe := sameContents(s.view.Contents(step.Repair), s.view.MessageAlone())
	step.Probe = wantProbe && !s.probed && !isProbe
	s.probed = s.probed || step.Probe
	s.last = step.Repair
	s.stepCount++
	return step, true
}

func (s *Search) choose(refusal Refusal) (Step, bool) {
	left := maxSteps - s.stepCount
	if left <= 0 {
		return Step{}, false
	}
	s.busy = s.busy || refusal.Busy
	if refusal.Busy && s.stepCount == 0 {
		return Step{Repair: s.last, Name: "nothing"}, true
	}
	if refusal.Cause == Overflow {
		return s.afterOverflow(refusal, left)
	}
	step, ok := s.plainer(left)
	// The failure may have been a passing one. That must not cost any of the conversation, nor an outage anything.
	if ok && s.stepCount == 0 && (step.Probe || refusal.Cause == Recurring) {
		return Step{Repair: s.last, Name: "nothing", Probe: true}, true
	}
	return step, ok
}

func (s *Search) afterOverflow(refusal Refusal, left int) (Step, bool) {
	if left > 1 {
		step, ok := s.shrink(refusal)
		if ok {
			return step, true
		}
	}
	// No capacity has helped, so none is kept: the history that follows this one may well fit.
	return s.firstUntried([]Step{s.view.withoutHistory(s.initial)})
}

// shrink lowers the capacity until the history changes.
func (s *Search) shrink(refusal Refusal) (Step, bool) {
	refusedSize := size(s.refused[len(s.refused)-1])
	stated := BytesOfTokens(refusal.Tokens) - s.overhead
	explained := refusal.Tokens > 0 && stated < refusedSize
	if !explained {
		// What a file weighs is a guess, and a wrong guess must not cost any text.
		s.unexplained = true
		withoutFiles := s.view.withoutFiles(s.last)
		if s.untried(withoutFiles) {
			s.base = s.view.withoutFiles(s.base)
			return Step{Repair: withoutFiles, Name: "files"}, true
		}
	}

	room := refusedSize * shrinkPercents[min(s.shrinkCount, len(shrinkPercents)-1)] / 100
	least := tinyHistory
	if explained {
		least = 1
	}
	if explained && stated > 0 {
		room = min(room, stated)
	}
	s.shrinkCount++
	for room = max(room, least); room >= least; room /= 2 {
		smaller := s.last.Merge(Repair{Limit: limitOf(room, s.view.Overhead)})
		if s.untried(smaller) {
			s.base.Limit = smaller.Limit
			return Step{Repair: smaller, Name: "what does not fit"}, true
		}
	}
	return Step{}, false
}

// plainer returns the next step for a refusal whose cause is not known. It always gets to the last resorts.
func (s *Search) plainer(left int) (Step, bool) {
	lastResorts := []Step{s.view.withoutWindow(s.base), s.view.withoutHistory(s.base)}
	spare := left - len(lastResorts)
	if spare <= 0 {
		return s.firstUntried(lastResorts[-spare:])
	}
	step, ok := s.firstUntried(s.view.plainerSteps(s.base))
	if ok {
		return step, true
	}
	s.blocks = cmp.Or(s.blocks, spare)
	return s.firstUntried(slices.Concat(s.view.withoutBlocks(s.base, s.blocks), lastResorts))
}

func (s *Search) firstUntried(steps []Step) (Step, bool) {
	for _, step := range steps {
		if s.untried(step.Repair) {
			return step, true
		}
	}
	return Step{}, false
}

func (s *Search) untried(repair Repair) bool {
	contents := s.view.Contents(repair)
	return !slices.ContainsFunc(s.refused, func(refused []*genai.Content) bool { return sameContents(contents, refused) })
}

func sameContents(a, b []*genai.Content) bool { return reflect.DeepEqual(a, b) }

// Lasting reports whether later turns should keep the accepted repair too.
func (s *Search) Lasting() bool { return !s.busy }

// Accepted returns the repair to remember, once the provider has taken the latest step.
func (s *Search) Accepted() Repair {
	repair := s.last
	if repair.Limit == s.initial.Limit {
		return repair
	}
	if s.unexplained && slices.ContainsFunc(s.view.message.Content.Parts, isFile) {
		// The message's own file may be what left so little room. Later turns do without it, and keep the room.
		repair.Limit = s.initial.Limit
		return repair.with(noFiles, []*sessionstore.Event{s.view.message})
	}
	// Only the size that was taken is sure, and other text of that size may have more tokens.
	taken := size(s.view.Contents(repair))
	// That may be far less than the room that was aimed for. Some of the rest is likely, the more so if a limit was stated.
	likely := repair.Budget(s.view.Overhead) / 2
	if s.unexplained {
		likely /= 2
	}
	room := max(taken*9/10, likely, 1)
	// What callbacks and tools added is taken to come every time, up to half of the request.
	added := max(s.overhead-s.view.Overhead, 0)
	oneOff := max(added-(room+s.overhead)/2, 0)
	repair.Limit = limitOf(room, s.view.Overhead+oneOff)
	// It was taken without the earlier files, so they must not come back when a summary makes room.
	return repair.with(noFiles, slices.DeleteFunc(slices.Clone(s.view.earlier), hasNoFiles))
}

// plainerSteps lists the first repairs of a refusal whose cause is not known, from the least loss to the most.
// None builds on the one before, so the one that works leaves out little that it need not.
func (v View) plainerSteps(base Repair) []Step {
	earlier, current, latest := v.earlier, v.current(), v.latestExchange()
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

// withoutBlocks cuts the turns before the last into at most count blocks, and returns a step without each, newest first.
func (v View) withoutBlocks(base Repair, count int) []Step {
	turns := turnsOf(v.earlier)
	if len(turns) < 2 {
		return nil
	}
	turns = turns[:len(turns)-1]
	turnsInBlock := (len(turns) + count - 1) / count
	var steps []Step
	for block := range slices.Chunk(turns, turnsInBlock) {
		repair := v.asText(base).with(hidden, slices.Concat(block...))
		steps = append(steps, Step{Name: "some earlier turns", Repair: repair, Probe: true})
	}
	slices.Reverse(steps)
	return steps
}

func (v View) withoutWindow(base Repair) Step {
	return Step{Name: "the window", Repair: v.asText(base).with(hidden, v.earlier), Probe: true}
}

func (v View) withoutHistory(base Repair) Step {
	repair := base.with(hidden, v.earlier).with(hidden, v.current()).withoutSummary(v.summary)
	return Step{Name: "all history", Repair: repair, Probe: true}
}

func (v View) withoutFiles(base Repair) Repair {
	return base.with(noFiles, v.earlier).with(noFiles, v.current())
}

func (v View) asText(base Repair) Repair {
	return base.with(plainText, v.earlier).with(plainText, v.current())
}

// current returns the events of the running turn that a repair may change.
func (v View) current() []*sessionstore.Event { return slices.Concat(v.clientResults(), v.since) }

// latestExchange returns the agent's last calls in this turn, and all that followed. The provider took what came before them.
func (v View) latestExchange() []*sessionstore.Event {
	for i, event := range slices.Backward(v.since) {
		if event.Author == v.Agent && len(event.Calls()) > 0 {
			return v.since[i:]
		}
	}
	if len(v.message.Results()) > 0 {
		return v.current()
	}
	return nil
}
