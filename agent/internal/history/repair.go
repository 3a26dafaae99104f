package history

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/base/phrases"
	"github.com/hearth/hearth/internal/core/branch"
	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore"
)

// This file has three parts. The first judges whether the history may be why a model gave no answer.
// The second is Repair, which says what to leave out of the history for that model.
// The third stores a Repair in the log as a note, and reads it back.

// A Cause is what a failed call may be due to.
type Cause int

// The causes.
const (
	// NotHistory is for what no change to the history can fix: a wrong key or model, a rate limit, an outage.
	NotHistory Cause = iota
	// BadContent is for a request that was refused for something in it.
	BadContent
	// Overflow is for a request that was too large.
	Overflow
	// Recurring is for a failure that is usually temporary, but has now come in two turns in a row.
	Recurring
)

// A Refusal is what a Search needs to know about a failed call.
type Refusal struct {
	Cause Cause
	// Tokens is the limit that an overflow stated, or 0.
	Tokens int
	// Busy marks an overflow that other requests may have caused: a local server's slots can share one context.
	Busy bool
}

// wordingBytes is how much of a provider's message is read. The rest is ignored because
// some messages go on to quote the request, which could match any pattern.
const wordingBytes = 600

// wordingOf returns the part of a provider's message that is read.
func wordingOf(message string) string { return message[:min(len(message), wordingBytes)] }

// These patterns only choose the quickest repair, and save calls that cannot succeed.
// A refusal that matches none of them is still repaired.
var (
	// overflowWording says that a request was too large.
	overflowWording = phrases.AnyOf(
		`context[ _](length|window|size|limit)`,
		`maximum (prompt|model|allowed input) length`,
		`(prompt|input|request|payload|body|entity)( is)?[ _]too[ _](long|large)`,
		`token count.{0,40}(exceeds|only supports)`,
		`(input tokens|payload size) exceed`,
		`exceeds the maximum (number of tokens|size)`,
		`reduce the length of the`,
		`prompt tokens limit|model token limit|too many (input tokens|total text bytes)|range of input length`,
		`content': string too long`,
	)
	// neverFitsWording marks a 429 for one request that is larger than a minute's allowance. Waiting cannot fix that.
	neverFitsWording = phrases.AnyOf(`request too large`)
	// statedLimit captures the limit, in tokens, that an overflow states.
	statedLimit = phrases.AnyOf(
		`(?:context length is|prompt length is|model length of|context length of(?: only)?|limit of|supports up to|limit) (\d{3,})`,
		`(?:tokens allowed|context size) \((\d{3,})`,
		`(\d{3,}) maximum`,
	)
	// setupWording is about the key, the account, the region or the model's name.
	setupWording = phrases.AnyOf(
		`API_KEY_INVALID|api key (not valid|expired|is invalid|was reported)|(invalid|incorrect|no|missing|wrong)[ _]api[ _]key|unregistered callers`,
		`credit balance|any credits|billing (is|to be|account)|SERVICE_DISABLED|permission '[\w.]+\.predict' denied`,
		`location is not supported|territory not supported`,
		`\bmodels?[ /]\S+ (is |was |has been )?(not found|does not exist|retired|no longer|decommissioned)`,
		`model[ _]not[ _](found|exist)|(invalid|unknown|not a valid) model|deployment for this resource`,
	)
	// deniedWording is about the caller's rights, unless the request links to a file that may be the cause.
	deniedWording = phrases.AnyOf(`caller does not have permission`, `permission denied on resource`)
	// flaggedWording says that moderation objects to the content, even if the message also matches deniedWording.
	flaggedWording = phrases.AnyOf(`flagged|moderation|violates`)
	// contentWording picks out the 500s with which local servers refuse a request.
	contentWording = phrases.AnyOf(`image|audio|multimodal|jinja|template|must alternate|tool.call|signature|utf-?8`)
)

// notForContent are the statuses under 500 that say nothing of a request's content.
var notForContent = []int{
	http.StatusUnauthorized,
	http.StatusPaymentRequired,
	http.StatusMethodNotAllowed,
	http.StatusProxyAuthRequired,
	http.StatusRequestTimeout,
	http.StatusTooManyRequests,
	statusClientLeft,
}

const statusClientLeft = 499

// Diagnose says what a provider's error may be due to.
func (v View) Diagnose(status int, message string) Refusal {
	message = wordingOf(message)
	if Overflows(status, message) {
		tokens := limitIn(message)
		busy := tokens == 0 && status >= http.StatusInternalServerError
		return Refusal{Cause: Overflow, Tokens: tokens, Busy: busy}
	}
	if slices.Contains(notForContent, status) || v.blamesSetup(message) {
		return Refusal{Cause: NotHistory}
	}

	clientFault := status >= http.StatusBadRequest && status < http.StatusInternalServerError
	serverFault := status == http.StatusInternalServerError || status == http.StatusBadGateway
	switch {
	case clientFault:
		return Refusal{Cause: BadContent}
	case serverFault && contentWording.MatchString(message):
		return Refusal{Cause: BadContent}
	case serverFault && v.failedBefore:
		return Refusal{Cause: Recurring}
	}
	return Refusal{Cause: NotHistory}
}

// blamesSetup reports whether a provider's message is about the caller's settings or rights, and not about the request.
func (v View) blamesSetup(message string) bool {
	if setupWording.MatchString(message) {
		return true
	}
	if !deniedWording.MatchString(message) {
		return false
	}
	mayMeanContent := flaggedWording.MatchString(message) || v.hasLinks()
	return !mayMeanContent
}

// Overflows reports whether a provider's error says that a request was too large.
func Overflows(status int, message string) bool {
	message = wordingOf(message)
	switch status {
	case http.StatusRequestEntityTooLarge:
		return true
	case http.StatusUnauthorized:
		return false
	case http.StatusTooManyRequests:
		return neverFitsWording.MatchString(message)
	}
	return overflowWording.MatchString(message)
}

// limitIn returns the limit in tokens that a message states, or 0.
func limitIn(message string) int {
	match := statedLimit.FindStringSubmatch(message)
	if match == nil {
		return 0
	}
	digits := strings.Join(match[1:], "") // Only one of the groups has matched.
	limit, err := strconv.ParseInt(digits, 10, 32)
	if err != nil {
		return 0
	}
	return int(limit)
}

// hasLinks reports whether the view has a file that is given by its URI.
func (v View) hasLinks() bool {
	isLink := func(file File) bool { return file.Part != nil && file.Part.FileData != nil }
	return slices.ContainsFunc(v.Files(), isLink) || slices.ContainsFunc(v.Loaded, isLink)
}

// A Reply describes the end of a call that returned no error.
type Reply struct {
	Code   string
	Finish genai.FinishReason
	// HasContent says that something was said, and HasCalls that there are calls to run.
	HasContent, HasCalls bool
	Usage                *genai.GenerateContentResponseUsageMetadata
	// MaxOutputTokens is what the request allowed, or 0.
	MaxOutputTokens int32
}

// blockReasons are the codes with which Gemini turns a prompt down, under status 200.
var blockReasons = []string{"SAFETY", "OTHER", "BLOCKLIST", "PROHIBITED_CONTENT", "IMAGE_SAFETY", "MODEL_ARMOR", "JAILBREAK"}

// IsBlockReason reports whether a reply's code says that the provider objects to what was said.
func IsBlockReason(code string) bool { return slices.Contains(blockReasons, code) }

// promptBlocked reports whether the provider turned the prompt down before the model wrote anything.
func (r Reply) promptBlocked() bool { return !r.HasContent && r.Finish == "" && IsBlockReason(r.Code) }

// unusable reports whether a reply is empty, malformed or blocked. A reply that is too long,
// or that quotes too much, does not count: the message caused that, not the history.
func (r Reply) unusable() bool {
	dueToMessage := r.Code == string(genai.FinishReasonMaxTokens) || r.Code == string(genai.FinishReasonRecitation)
	return r.Code != "" && !dueToMessage && !r.HasCalls
}

// Local servers do not refuse a prompt that nearly fills the context. They stop the reply when the
// context is full. The only sign is that the total of tokens is a round number, as the size of a context is.
const (
	contextStep     = 256
	smallestContext = 1024
)

// fullContext returns the context's size in tokens if a full context cut the reply short. Otherwise it returns 0.
func (r Reply) fullContext() int {
	if r.Finish != genai.FinishReasonMaxTokens || r.Usage == nil {
		return 0
	}
	prompt := int(r.Usage.PromptTokenCount)
	written := int(r.Usage.CandidatesTokenCount + r.Usage.ThoughtsTokenCount)

	// Being near the request's limit counts, because providers stop a few tokens short of it.
	metRequestLimit := r.MaxOutputTokens > 0 && written >= int(r.MaxOutputTokens)*8/10
	// A reply whose own length is a round number has met the server's limit on output.
	metServerLimit := roundNumberAt(written) > 0
	hadRoomToWrite := written >= prompt/4
	if metRequestLimit || metServerLimit || hadRoomToWrite {
		return 0
	}

	context := roundNumberAt(prompt + written)
	if context < smallestContext {
		return 0
	}
	return context
}

// roundNumberAt returns the multiple of contextStep that is within one of a count, or 0.
func roundNumberAt(tokens int) int {
	nearest := (tokens + contextStep/2) / contextStep * contextStep
	if tokens < nearest-1 || tokens > nearest+1 {
		return 0
	}
	return nearest
}

// DiagnoseReply says what a reply with no good answer may be due to.
func (v View) DiagnoseReply(r Reply) Refusal {
	lacksSignature := r.Code == string(genai.FinishReasonMissingThoughtSignature)
	contextTokens := r.fullContext()
	switch {
	case r.promptBlocked(), lacksSignature:
		return Refusal{Cause: BadContent}
	case contextTokens > 0:
		return Refusal{Cause: Overflow, Tokens: contextTokens}
	case r.unusable() && v.failedBefore:
		return Refusal{Cause: Recurring}
	}
	return Refusal{Cause: NotHistory}
}

// A Repair says what to leave out of a session's history, because one model has refused it.
// The zero Repair leaves out nothing.
type Repair struct {
	Limit
	// Spans are the events that are reduced.
	Spans []span
	// Summary is the digest of a summary that is not shown.
	Summary string
	// fillsBudget keeps all the turns that fit, and not only those after a step. A Search sets it
	// while it looks for a limit, which it estimates from the size of the request that was taken.
	fillsBudget bool
}

// IsZero reports whether the repair leaves nothing out.
func (r Repair) IsZero() bool { return r.Capacity == 0 && len(r.Spans) == 0 && r.Summary == "" }

// A Limit is how much a model has been found to take. The zero Limit says that none has been met.
type Limit struct {
	// Capacity is the most bytes of a request, its overhead included.
	Capacity int `json:"capacity,omitempty"`
	// MinBudget is the smallest budget for history that an overflow has led to.
	MinBudget int `json:"leastRoom,omitempty"`
}

// limitOf returns the Limit that gives a request with some overhead a budget for its history.
func limitOf(budget, overhead int) Limit {
	return Limit{Capacity: budget + overhead, MinBudget: budget}
}

// Budget returns the most bytes of history, as size counts them, for a request with some overhead.
// It returns 0 if there is no limit.
func (l Limit) Budget(overhead int) int {
	if l.Capacity == 0 {
		return 0
	}
	// Keep a floor under the budget. The capacity is a low estimate, and a long instruction could
	// otherwise leave almost no history. Only a real overflow, which sets MinBudget, lowers the floor.
	floor := min(l.Capacity/4, l.MinBudget)
	return max(l.Capacity-overhead, floor, 1)
}

// lowerLimit returns the lower of two sizes, where 0 stands for no limit.
func lowerLimit(a, b int) int {
	if a <= 0 || b <= 0 {
		return max(a, b, 0)
	}
	return min(a, b)
}

// A span is a run of events, both ends included, that are shown with a reduction. From and To are seqs.
type span struct {
	From, To  int64
	Reduction reduction
}

// reductionOf returns the strongest reduction of the spans that hold an event.
func (r Repair) reductionOf(seq int64) reduction {
	level := whole
	for _, s := range r.Spans {
		if s.From <= seq && seq <= s.To {
			level = max(level, s.Reduction)
		}
	}
	return level
}

// with returns the repair with one more span, from the first of the events to the last. They must be in order.
func (r Repair) with(level reduction, events []*sessionstore.Event) Repair {
	if len(events) == 0 {
		return r
	}
	added := span{From: events[0].Seq, To: events[len(events)-1].Seq, Reduction: level}
	return r.Merge(Repair{Spans: []span{added}})
}

// withEach returns the repair with a span for each of the events.
// Unlike with, it spares the events of other branches that lie between them.
func (r Repair) withEach(level reduction, events []*sessionstore.Event) Repair {
	for _, event := range events {
		r = r.with(level, []*sessionstore.Event{event})
	}
	return r
}

// withoutSummary returns a repair that also hides a summary, which may be nil.
func (r Repair) withoutSummary(summary *sessionstore.Summary) Repair {
	if summary != nil {
		r.Summary = summaryDigest(summary)
	}
	return r
}

// hides reports whether the repair leaves out this very summary. A newer summary is shown again.
func (r Repair) hides(summary *sessionstore.Summary) bool {
	if r.Summary == "" || summary == nil {
		return false
	}
	return r.Summary == summaryDigest(summary)
}

func summaryDigest(summary *sessionstore.Summary) string {
	text := TextOf(summary.Content)
	return record.Digest([]byte(text))[:12]
}

// Merge returns a repair that leaves out all that either does.
func (r Repair) Merge(later Repair) Repair {
	r.Capacity = lowerLimit(r.Capacity, later.Capacity)
	r.MinBudget = lowerLimit(r.MinBudget, later.MinBudget)
	r.Summary = cmp.Or(later.Summary, r.Summary)
	spans := slices.Concat(r.Spans, later.Spans)
	r.Spans = joinSpans(spans)
	return r
}

// joinSpans joins the spans that touch and have the same reduction, so that there are never many more spans than events.
func joinSpans(spans []span) []span {
	slices.SortFunc(spans, func(a, b span) int {
		return cmp.Or(cmp.Compare(a.Reduction, b.Reduction), cmp.Compare(a.From, b.From))
	})
	var joined []span
	for _, s := range spans {
		last := len(joined) - 1
		extendsLast := last >= 0 && joined[last].Reduction == s.Reduction && s.From <= joined[last].To+1
		if extendsLast {
			joined[last].To = max(joined[last].To, s.To)
			continue
		}
		joined = append(joined, s)
	}
	return joined
}

// NoteKey is the key of an event's metadata under which a Repair is stored. As a part of the log,
// the Repair is rewound, forked and exported with it, and costs a turn no read or write of its own.
const NoteKey = "hearth/repair"

// maxSpans is how many spans of a note are read. It bounds the work that an imported note can cause.
const maxSpans = 256

// A note is a Repair as it is stored.
type note struct {
	Model string `json:"model"`
	Limit
	Spans   []notedSpan `json:"spans,omitempty"`
	Summary string      `json:"summary,omitempty"`
}

// A notedSpan is a span as it is stored. It names its events by id, since a fork or an import can give them other seqs.
type notedSpan struct {
	From      string    `json:"from"`
	To        string    `json:"to"`
	Reduction reduction `json:"form"`
}

// Note returns what to store under NoteKey in a model's reply, or nil if there is nothing to store.
// stored is the repair that the events already hold, and now is the one in force.
//
// A span is noted only once, because its events leave the window before its note does.
// The limit is repeated in every reply, because it would be forgotten when its note left the window.
func Note(events []*sessionstore.Event, model string, stored, now Repair) json.RawMessage {
	n := note{Model: model, Limit: now.Limit}
	if now.Summary != stored.Summary {
		n.Summary = now.Summary
	}
	for _, s := range now.Spans {
		if slices.Contains(stored.Spans, s) {
			continue
		}
		noted := notedSpan{From: idAt(events, s.From), To: idAt(events, s.To), Reduction: s.Reduction}
		n.Spans = append(n.Spans, noted)
	}

	isEmpty := n.Capacity == 0 && n.Summary == "" && len(n.Spans) == 0
	if isEmpty {
		return nil
	}
	data, _ := json.Marshal(n) // This cannot fail: a note has only strings and integers.
	return data
}

// StoredRepair merges the notes in the events into the repair for one model, which reads the branch path.
func StoredRepair(events []*sessionstore.Event, model, path string) Repair {
	var repair Repair
	for i, event := range events {
		n, ok := noteOf(event)
		if !ok || n.Model != model {
			continue
		}
		if branch.ToolScope(event.Branch) != branch.ToolScope(path) {
			// Take only the limit. An agent that runs as a tool has a history of its own, and shares only the model.
			n = note{Limit: n.Limit}
		}
		noted := n.toRepair(events[:i])
		repair = repair.Merge(noted)
	}
	return repair
}

// storedRepairOfAllModels returns a repair that leaves out all that any model has refused of the conversation.
func storedRepairOfAllModels(events []*sessionstore.Event) Repair {
	var repair Repair
	for i, event := range events {
		n, ok := noteOf(event)
		if !ok || event.InTool() {
			continue
		}
		noted := n.toRepair(events[:i])
		repair = repair.Merge(noted)
	}
	return repair
}

// noteOf returns an event's note, if it has one. It ignores a note that it cannot read: at worst the repair is found again.
func noteOf(event *sessionstore.Event) (note, bool) {
	data := event.Metadata[NoteKey]
	if data == nil {
		return note{}, false
	}
	var n note
	if err := json.Unmarshal(data, &n); err != nil {
		return note{}, false
	}
	return n, true
}

// toRepair turns a note back into a Repair, given the events before the note.
func (n note) toRepair(before []*sessionstore.Event) Repair {
	repair := Repair{Limit: n.Limit, Summary: n.Summary}
	count := min(len(n.Spans), maxSpans)
	for _, noted := range n.Spans[:count] {
		to := seqOf(before, noted.To)
		if to == 0 {
			continue // The whole span has left the window.
		}
		// If only its start has left the window, the span starts where the window does.
		from := max(seqOf(before, noted.From), before[0].Seq)
		level := min(noted.Reduction, hidden)
		repair.Spans = append(repair.Spans, span{From: from, To: to, Reduction: level})
	}
	return repair
}

// seqOf returns the seq of the event with an id, or 0 if there is none.
func seqOf(events []*sessionstore.Event, id string) int64 {
	for _, event := range slices.Backward(events) {
		if event.ID == id {
			return event.Seq
		}
	}
	return 0
}

// idAt returns the id of the event with a seq, or "" if there is none.
func idAt(events []*sessionstore.Event, seq int64) string {
	for _, event := range events {
		if event.Seq == seq {
			return event.ID
		}
	}
	return ""
}
