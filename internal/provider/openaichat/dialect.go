package openaichat

import (
	"regexp"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/base/phrases"
)

// This file holds all that the client knows of how servers differ.

// A quirk is a way in which a request must be changed for some server. Its text is for the log.
type quirk string

const (
	wantsRandomSeed       quirk = "the seed is sent as random_seed"
	wantsReasoningContent quirk = "every reply is sent back with reasoning_content"
	wantsCallSignatures   quirk = "other models' calls are sent with Google's dummy signature"
	wantsPlainIDs         quirk = "all call ids are sent as nine letters and digits"
	wantsPlainSchemas     quirk = "schemas are sent with only their basic keywords"
	refusesJSONSchema     quirk = "the answer's schema is sent in the instruction"
	refusesJSONMode       quirk = "response_format is not sent"
	refusesSystemRole     quirk = "the instruction is sent in the first message"
	refusesImages         quirk = "images are not sent"
	refusesPDFs           quirk = "PDFs are not sent"
)

// refusesField is the quirk of a server that will not take a field of a request.
func refusesField(name string) quirk { return quirk(name + " is not sent") }

// refusesAttached is the quirk of a server that will not take back what it attached to a reply or a call.
func refusesAttached(name string) quirk { return quirk("a reply's " + name + " is not sent back") }

// A rule recognises a quirk by the words of a refusal.
type rule struct {
	quirk quirk
	words *phrases.Pattern
	// after, if set, is a milder quirk that must be tried before this one.
	after quirk
}

var rules = []rule{
	// Mistral.
	{quirk: wantsRandomSeed, words: phrases.AnyOf(`\bseed: extra inputs`)},
	// DeepSeek, Kimi.
	{quirk: wantsReasoningContent, words: phrases.AnyOf(`missing.{0,20}reasoning_content|reasoning_content.{0,60}(missing|passed back|required)`)},
	// Gemini.
	{quirk: wantsCallSignatures, words: phrases.AnyOf(`missing.{0,20}thought.signature`)},
	// A gateway that gives ids which the server behind it refuses.
	{quirk: wantsPlainIDs, words: phrases.AnyOf(`tool.call.id was|duplicate.{0,30}tool.call.id|ids must be unique|tool_calls.{0,8}\.id\b`)},
	{quirk: wantsPlainSchemas, words: phrases.AnyOf(
		`schema conversion failed|failed to parse grammar|error parsing grammar`, // llama.cpp
		`cannot unmarshal.{0,80}parameters`,                                      // Ollama
		`function_declarations.{0,8}\.parameters`,                                // Gemini
		`invalid schema for function`,                                            // OpenAI, DeepSeek
	)},
	// DeepSeek, and OpenAI's older models.
	{quirk: refusesJSONSchema, words: responseFormatWords},
	{quirk: refusesJSONMode, words: responseFormatWords, after: refusesJSONSchema},
	// The chat templates of some open models.
	{quirk: refusesSystemRole, words: phrases.AnyOf(`system role not supported|does not support 'system'|developer instruction is not enabled`)},
	// These are narrow, so that a complaint about one bad picture does not turn off all images.
	{quirk: refusesImages, words: phrases.AnyOf(
		`unknown variant .image_url`,                    // DeepSeek
		`image input is not (supported|enabled)`,        // llama.cpp, Mistral
		`image_url is only supported by certain models`, // OpenAI
		`no endpoints found that support image input`,   // OpenRouter
		`is not a multimodal model`,                     // vLLM
	)},
	{quirk: refusesPDFs, words: phrases.AnyOf(
		`unknown variant .file\b`,       // DeepSeek
		`unsupported content\[\]\.type`, // llama.cpp
		`part type: .?file\b`,           // vLLM, Gemini
		`invalid message format`,        // Ollama
		`input tag 'file'`,              // Mistral
		`invalid value: .?file\b`,       // Qwen
		`file is only supported by certain models`,
	)},
}

var responseFormatWords = phrases.AnyOf(`response_format.{0,60}(unavailable|not supported|must be)|(unsupported|not support|invalid schema for).{0,30}response_format`)

// refusedFieldWords say that a server refuses a field itself, and not just its value. They count only in a line
// that names the field. So a complaint that a limit is too large never causes the limit to be left out.
var refusedFieldWords = phrases.AnyOf(
	`unsupported|(not|n't|no longer) (support|accept)|not (permitted|allowed|enabled|recognized)|deprecated|cannot be used`,
	`unknown (name|field|param|arg|key|option|property)|unrecognized|unexpected (field|keyword|param)|extra_forbidden`,
	// This needs "use" too, because OpenAI's complaint about a value also has "instead": "but got 3 instead".
	`\buse\b.{1,40}\binstead\b`,
)

// otherFieldWords are the refusals of a field that do not name it, or do not use refusedFieldWords.
var otherFieldWords = map[string]*phrases.Pattern{
	"reasoning_effort":  phrases.AnyOf(`reasoning_effort|does not support thinking|invalid (reasoning|think) value`),
	"reasoning_content": phrases.AnyOf(`reasoning_content is an intermediate result`),
	"thinking":          phrases.AnyOf(`reasoning input is not enabled`),
	"max_tokens":        phrases.AnyOf(`use .?max_completion_tokens`),
}

// quotedRequestWords show that an error repeats the whole request, as some of vLLM's do.
var quotedRequestWords = phrases.AnyOf(`messages\\?['"]: ?\[`)

// malformedCallWords are errors that report what the model wrote, not what it was sent.
var malformedCallWords = phrases.AnyOf(`error parsing tool call|tool_use_failed`)

// efforts are the values of reasoning_effort for a level, best first. Few servers take the two extremes.
var efforts = map[genai.ThinkingLevel][]string{
	genai.ThinkingLevelMinimal: {"minimal", "low"},
	genai.ThinkingLevelLow:     {"low"},
	genai.ThinkingLevelMedium:  {"medium"},
	genai.ThinkingLevelHigh:    {"high"},
	genai.ThinkingLevelXhigh:   {"xhigh", "high"},
}

// thoughtFields are the fields of a message that may hold the model's thinking. Some servers put the same text in two of them.
var thoughtFields = []string{"reasoning_content", "reasoning", "reasoning_details"}

// thoughtTags enclose thinking at the start of the text, where a server has not taken it out.
var thoughtTags = []struct{ open, close string }{
	{"<think>", "</think>"},
	{"<thought>", "</thought>"},
	{"[THINK]", "[/THINK]"},
}

// loneClosingTag ends thinking whose opening tag was part of the chat template.
const loneClosingTag = "\n</think>\n"

// These are the standard fields of a reply and of a call. Any other field is the server's own, and is sent back to it.
var (
	standardMessageFields = []string{"role", "content", "tool_calls", "function_call", "refusal", "annotations", "audio", "images", "index", "prefix"}
	standardCallFields    = []string{"id", "type", "function", "index"}
)

// earlyFinishes are the finish reasons of a reply that is not whole. Gemini adds a cause after the reason.
var earlyFinishes = []struct {
	words  *phrases.Pattern
	reason genai.FinishReason
}{
	{phrases.AnyOf(`malformed_function_call`), genai.FinishReasonMalformedFunctionCall},
	{phrases.AnyOf(`^(length|model_length|max_tokens)$`), genai.FinishReasonMaxTokens},
	{phrases.AnyOf(`^(content_filter|safety)`), genai.FinishReasonSafety},
	{phrases.AnyOf(`^(error|abort|insufficient_system_resource)$`), genai.FinishReasonOther},
}

// A filler stands in for something that a server demands and the history lacks.
const (
	// fillerReply goes between a tool's result and a user's message, for Mistral and for strict chat templates.
	fillerReply = "(No reply yet.)"
	// fillerMessage lets a chat start and end with the user.
	fillerMessage = "Continue."
	// fillerReasoning is not empty, since some servers count that as missing.
	fillerReasoning = " "
	// fillerSignature is the one that Google documents for calls Gemini did not make.
	fillerSignature = "skip_thought_signature_validator"
)

// plainID is Mistral's form of call id, which all the others take too.
var plainID = regexp.MustCompile(`^[A-Za-z0-9]{9}$`)

const plainIDLength = 9
