package history

import (
	"cmp"
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/core/branch"
	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore"
)

// A Cause is what a failed call may be due to.
type Cause int

// The causes.
const (
	// Elsewhere is for what no change to the history can mend: a wrong key or model, a rate limit, an outage.
	NotHistory Cause = iota
	// Content is for a request that was refused for something in it.
	BadContent
	// Overflow is for a request that was too large.
	Overflow
	// Doubtful is for a failure that usually passes, but has come two turns running.
	Recurring
)

// A Refusal is a failed call, as far as a repair needs to know it.
type Refusal struct {
	Cause Cause
	// Tokens is the limit that an overflow stated, or 0.
	Tokens int
	// Busy marks an overflow that other requests may have caused: a local server's slots can share one context.
	Busy bool
}

// wordingBytes is how much of a provider's message is read. Some go on to quote the request, which could say anything.
const wordingBytes = 600

func anyOf(patterns ...string) *regexp.Regexp {
	return regexp.MustCompile(`(?i)` + strings.Join(patterns, "|"))
}

// No wording decides that a refusal is repaired: one that is not known is searched for like any other.
// They only choose the quickest way, and spare calls that cannot succeed.
var (
	overflowWording = anyOf(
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
	// neverFitsWording is a 429 for one request that is over a minute's allowance, which no wait mends.
	neverFitsWording = anyOf(`request too large`)
	statedLimit      = anyOf(
		`(?:context length is|prompt length is|model length of|context length of(?: only)?|limit of|supports up to|limit) (\d{3,})`,
		`(?:tokens allowed|context size) \((\d{3,})`,
		`(\d{3,}) maximum`,
	)
	setupWording = anyOf(
		`API_KEY_INVALID|api key (not valid|expired|is invalid|was reported)|(invalid|incorrect|no|missing|wrong)[ _]api[ _]key|unregistered callers`,
		`credit balance|any credits|billing (is|to be|account)|SERVICE_DISABLED|permission '[\w.]+\.predict' denied`,
		`location is not supported|territory not supported`,
		`\bmodels?[ /]\S+ (is |was |has been )?(not found|does not exist|retired|no longer|decommissioned)`,
		`model[ _]not[ _](found|exist)|(invalid|unknown|not a valid) model|deployment for this resource`,
	)
	// deniedWording is about the caller's rights, unless a request refers to a file.
	deniedWording  = anyOf(`caller does not have permission`, `permission denied on resource`)
	flaggedWording = anyOf(`flagged|moderation|violates`)
	// contentWording picks out the 500s with which local servers refuse a request.
	contentWording = anyOf(`image|audio|multimodal|jinja|template|must alternate|tool.call|signature|utf-?8`)
)

// notForContent are the statuses under 500 that say nothing of a request's content.
var notForContent = []int{
	http.StatusPaymentRequired, http.StatusMethodNotAllowed, http.StatusProxyAuthRequired, http.StatusRequestTimeout, statusClientLeft,
}

const statusClientLeft = 499

// Diagnose says what a provider's error may be due to.
func (v View) Diagnose(status int, message string) Refusal {
	message = message[:min(len(message), wordingBytes)]
	serverFault := status == http.StatusInternalServerError || status == http.StatusBadGateway
	switch {
	case Overflows(status, message):
		tokens := limitIn(message)
		return Refusal{Cause: Overflow, Tokens: tokens, Busy: tokens == 0 && status >= http.StatusInternalServerError}
	case status == http.StatusUnauthorized, status == http.StatusTooManyRequests, slices.Contains(notForContent, status):
		return Refusal{}
	case setupWording.MatchString(message):
		return Refusal{}
	case deniedWording.MatchString(message) && !flaggedWording.MatchString(message) && !v.hasLinks():
		return Refusal{}
	case status >= http.StatusBadRequest && status < http.StatusInternalServerError:
		return Refusal{Cause: BadContent}
	case serverFault && contentWording.MatchString(message):
		return Refusal{Cause: BadContent}
	case serverFault && v.failedBefore:
		return Refusal{Cause: Recurring}
	}
	return Refusal{}
}

// Overflows reports whether a provider's error says that a request was too large.
func Overflows(status int, message string) bool {
	message = message[:min(len(message), wordingBytes)]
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

func limitIn(message string) int {
	match := statedLimit.FindStringSubmatch(message)
	if match == nil {
		return 0
	}
	limit, err := strconv.ParseInt(strings.Join(match[1:], ""), 10, 32)
	if err != nil {
		return 0
	}
	return int(limit)
}

func (v View) hasLinks() bool {
	isLink := func(file File) bool { return file.Part != nil && file.Part.FileData != nil }
	return slices.ContainsFunc(v.Files(), isLink) || slices.ContainsFunc(v.Loaded, isLink)
}

// A Reply is how a call ended that had no error.
type Reply struct {
	Code   string
	Finish genai.FinishReason
	// HasContent says that something was said, and HasCalls that there are calls to run.
	HasContent, HasCalls bool
	Usage                *genai.GenerateContentResponseUsageMetadata
	// MaxOutputTokens is what the request allowed, or 0.
	MaxOutputTokens int32
}

// blockReasons are those for which Gemini turns a prompt down, with a 200.
var blockReasons = []string{"SAFETY", "OTHER", "BLOCKLIST", "PROHIBITED_CONTENT", "IMAGE_SAFETY", "MODEL_ARMOR", "JAILBREAK"}

// Blocks reports whether a reply's code says that the provider objects to what was said.
func IsBlockReason(code string) bool { return slices.Contains(blockReasons, code) }

func (r Reply) promptBlocked() bool { return !r.HasContent && r.Finish == "" && IsBlockReason(r.Code) }

// odd reports whether a reply is empty, malformed or blocked. One that is too long, or quotes too much, is due to what was asked.
func (r Reply) unusable() bool {
	dueToMessage := r.Code == string(genai.FinishReasonMaxTokens) || r.Code == string(genai.FinishReasonRecitation)
	return r.Code != "" && !dueToMessage && !r.HasCalls
}

// Local servers do not refuse a prompt that nearly fills the context: they stop the reply
// where it is full. The only sign is that the total is a round number, as contexts are.
const (
	contextStep     = 256
	smallestContext = 1024
)

// fullContext returns the size of the context, if that is what cut the reply short, or 0.
func (r Reply) fullContext() int {
	if r.Finish != genai.FinishReasonMaxTokens || r.Usage == nil {
		return 0
	}
	prompt := int(r.Usage.PromptTokenCount)
	written := int(r.Usage.CandidatesTokenCount + r.Usage.ThoughtsTokenCount)
	// Providers stop a few tokens short of the request's limit. A round number is the server's own.
	metOutputLimit := r.MaxOutputTokens > 0 && written >= int(r.MaxOutputTokens)*8/10 || roundNumberAt(written) > 0
	if metOutputLimit || written >= prompt/4 {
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
	switch {
	case r.promptBlocked(), r.Code == string(genai.FinishReasonMissingThoughtSignature):
		return Refusal{Cause: BadContent}
	case r.fullContext() > 0:
		return Refusal{Cause: Overflow, Tokens: r.fullContext()}
	case r.unusable() && v.failedBefore:
		return Refusal{Cause: Recurring}
	}
	return Refusal{}
}

// A Repair is what a session has found out that one model will not take. The zero Repair shows everything.
type Repair struct {
	Limit
	Spans []span
	// Summary is the digest of a summary that is not shown.
	Summary string
}

// IsZero reports whether the repair leaves nothing out.
func (r Repair) IsZero() bool { return r.Capacity == 0 && len(r.Spans) == 0 && r.Summary == "" }

// A Limit is how much a model has been found to take. The zero Limit says that none has been met.
type Limit struct {
	// Capacity is the most bytes of a request, its overhead included.
	Capacity int `json:"capacity,omitempty"`
	// LeastRoom is the least room for history that an overflow has left.
	MinBudget int `json:"leastRoom,omitempty"`
}

func limitOf(room, overhead int) Limit { return Limit{Capacity: room + overhead, MinBudget: room} }

// Room is the most bytes of history, as size counts them, in a request with some overhead. It is 0 if there is no limit.
func (l Limit) Budget(overhead int) int {
	if l.Capacity == 0 {
		return 0
	}
	// A capacity errs low, so only a refusal may leave an agent with a long instruction next to no history.
	floor := min(l.Capacity/4, l.MinBudget)
	return max(l.Capacity-overhead, floor, 1)
}

// lower returns the lower of two sizes, where 0 stands for no limit.
func lowerLimit(a, b int) int {
	if a <= 0 || b <= 0 {
		return max(a, b, 0)
	}
	return min(a, b)
}

// A span is a run of events, both ends included, that is shown in a lesser form.
type span struct {
	From, To  int64
	Reduction reduction
}

func (r Repair) reductionOf(seq int64) reduction {
	least := whole
	for _, s := range r.Spans {
		if s.From <= seq && seq <= s.To {
			least = max(least, s.Reduction)
		}
	}
	return least
}

// with returns the repair with some events, which are in order, in a lesser form.
func (r Repair) with(f reduction, events []*sessionstore.Event) Repair {
	if len(events) == 0 {
		return r
	}
	return r.Merge(Repair{Spans: []span{{From: events[0].Seq, To: events[len(events)-1].Seq, Reduction: f}}})
}

// withEach is like with, but spares the events of other branches that lie between these.
func (r Repair) withEach(f reduction, events []*sessionstore.Event) Repair {
	for i := range events {
		r = r.with(f, events[i:i+1])
	}
	return r
}

func (r Repair) withoutSummary(summary *sessionstore.Summary) Repair {
	if summary != nil {
		r.Summary = summaryDigest(summary)
	}
	return r
}

func (r Repair) hides(summary *sessionstore.Summary) bool {
	return r.Summary != "" && summary != nil && r.Summary == summaryDigest(summary)
}

func summaryDigest(summary *sessionstore.Summary) string {
	return record.Digest([]byte(TextOf(summary.Content)))[:12]
}

// Merge returns a repair that leaves out all that either does.
func (r Repair) Merge(later Repair) Repair {
	r.Capacity = lowerLimit(r.Capacity, later.Capacity)
	r.MinBudget = lowerLimit(r.MinBudget, later.MinBudget)
	r.Summary = cmp.Or(later.Summary, r.Summary)
	r.Spans = joinSpans(slices.Concat(r.Spans, later.Spans))
	return r
}

// joined makes one span of those of a form that touch, so that there are never many more spans than events.
func joinSpans(spans []span) []span {
	slices.SortFunc(spans, func(a, b span) int { return cmp.Or(cmp.Compare(a.Reduction, b.Reduction), cmp.Compare(a.From, b.From)) })
	var all []span
	for _, s := range spans {
		last := len(all) - 1
		if last >= 0 && all[last].Reduction == s.Reduction && s.From <= all[last].To+1 {
			all[last].To = max(all[last].To, s.To)
			continue
		}
		all = append(all, s)
	}
	return all
}

// NoteKey is where, in an event's metadata, a Repair is kept. So it is rewound,
// forked and exported with the log, and costs a turn no read or write of its own.
const NoteKey = "hearth/repair"

// maxSpans bounds the work that an imported note can cause.
const maxSpans = 256

// A note is a Repair as it is stored.
type note struct {
	Model string `json:"model"`
	Limit
	Spans   []notedSpan `json:"spans,omitempty"`
	Summary string      `json:"summary,omitempty"`
}

// A notedSpan names its events by id, since a fork or an import can give them other seqs.
type notedSpan struct {
	From      string    `json:"from"`
	To        string    `json:"to"`
	Reduction reduction `json:"form"`
}

// Note returns what to keep under NoteKey in a model's reply, or nil, given the repair that
// the events hold and the one now in force. A span leaves the window before its note does,
// so it is noted once. A limit would be forgotten, so each reply repeats it.
func Note(events []*sessionstore.Event, model string, stored, now Repair) json.RawMessage {
	news := note{Model: model, Limit: now.Limit}
	if now.Summary != stored.Summary {
		news.Summary = now.Summary
	}
	for _, s := range now.Spans {
		if !slices.Contains(stored.Spans, s) {
			news.Spans = append(news.Spans, notedSpan{From: idAt(events, s.From), To: idAt(events, s.To), Reduction: s.Reduction})
		}
	}
	if news.Capacity == 0 && news.Summary == "" && len(news.Spans) == 0 {
		return nil
	}
	data, _ := json.Marshal(news) // It has only strings and integers.
	return data
}

// Recall returns the repair that the notes among some events come to, for a model that reads a branch.
func StoredRepair(events []*sessionstore.Event, model, path string) Repair {
	var repair Repair
	for i, event := range events {
		n, ok := noteOf(event)
		if !ok || n.Model != model {
			continue
		}
		if branch.ToolScope(event.Branch) != branch.ToolScope(path) {
			// An agent within a call has a history of its own, and only the model is the same.
			n = note{Limit: n.Limit}
		}
		repair = repair.Merge(n.repairOf(events[:i]))
	}
	return repair
}

// recallAll returns all that any model has refused of the conversation.
func storedRepairOfAllModels(events []*sessionstore.Event) Repair {
	var repair Repair
	for i, event := range events {
		n, ok := noteOf(event)
		if ok && !event.InTool() {
			repair = repair.Merge(n.repairOf(events[:i]))
		}
	}
	return repair
}

// noteOf ignores a note that it cannot read: at worst the repair is found again.
func noteOf(event *sessionstore.Event) (note, bool) {
	var n note
	data := event.Metadata[NoteKey]
	if data == nil {
		return n, false
	}
	err := json.Unmarshal(data, &n)
	return n, err == nil
}

// repairOf finds the note's spans among the events before it. One may have left the window, wholly or in part.
func (n note) repairOf(before []*sessionstore.Event) Repair {
	repair := Repair{Limit: n.Limit, Summary: n.Summary}
	for _, noted := range n.Spans[:min(len(n.Spans), maxSpans)] {
		s := span{From: seqOf(before, noted.From), To: seqOf(before, noted.To), Reduction: min(noted.Reduction, hidden)}
		if s.To == 0 {
			continue
		}
		s.From = max(s.From, before[0].Seq)
		repair.Spans = append(repair.Spans, s)
	}
	return repair
}

// seqOf returns 0 for an event that is not there.
func seqOf(events []*sessionstore.Event, id string) int64 {
	for _, event := range slices.Backward(events) {
		if event.ID == id {
			return event.Seq
		}
	}
	return 0
}

func idAt(events []*sessionstore.Event, seq int64) string {
	for _, event := range events {
		if event.Seq == seq {
			return event.ID
		}
	}
	return ""
}
