package scripted

import "slices"

// A Dialect is how one OpenAI-compatible server differs from the others. The
// zero value takes every well-formed request and answers as OpenAI does. To try
// another mix, copy a ready-made value and change it: it keeps its server's
// error shape, its wording and its rules for messages, calls and thoughts.
type Dialect struct {
	// Name is for the names of subtests.
	Name string

	// NeedsKey refuses a request with no bearer token. Any token will do.
	NeedsKey bool
	// Refuses names the fields of a request that get an error, such as "max_tokens".
	Refuses []string
	// Ignores names those that have no effect. They are left out of Request.Config.
	Ignores []string
	// NoImages, NoPDFs and NoJSONSchema refuse those parts, and that kind of response_format.
	NoImages, NoPDFs, NoJSONSchema bool

	// efforts are the values of reasoning_effort that it takes. Nil means all.
	efforts []string

	// strictFields refuses a message or a call with a field that is not OpenAI's own.
	strictFields bool
	// strictSchemas refuses parameters that are not plainly an object, or hold an array with no items.
	strictSchemas bool
	// anchoredPatterns refuses parameters with a pattern that does not run from ^ to $.
	anchoredPatterns bool
	// shortIDs gives call ids of nine letters and digits, and refuses any other form.
	shortIDs bool
	// strictRoles refuses a user's message straight after a tool's, an empty reply, and a reply at the end.
	strictRoles bool
	// alternatingRoles wants the user and the answers to take turns, as many chat templates do.
	alternatingRoles bool

	// thinking is where a Reply's Thought goes.
	thinking thinkingForm
	// needsReasoning wants reasoning_content on every assistant message, once there has been a call.
	needsReasoning bool
	// signsCalls puts a thought signature in extra_content, and wants it back in the current turn.
	signsCalls bool
	// callChunks is how calls are streamed.
	callChunks callChunks

	wording *chatWording
}

// A thinkingForm is a form in which a server gives the model's thoughts.
type thinkingForm int

// The forms of thinking.
const (
	// thinkingHidden only counts its tokens.
	thinkingHidden thinkingForm = iota
	// thinkingInReasoningContent and thinkingInReasoning use the message's field of that name.
	thinkingInReasoningContent
	thinkingInReasoning
	// thinkingInDetails uses both reasoning and reasoning_details, which is signed and must not change.
	thinkingInDetails
	// thinkingInParts makes the content a list of a thinking part and a text part.
	thinkingInParts
	// thinkingInTags starts the content with <think>…</think>.
	thinkingInTags
)

// callChunks is a way to stream function calls.
type callChunks int

// The ways to stream calls.
const (
	// callsInPieces gives each call its own index, and its arguments over several chunks.
	callsInPieces callChunks = iota
	// callsAtIndexZero gives each call whole, and all with index 0.
	callsAtIndexZero
	// callsWithoutIndex gives each call whole, with no index, and ends the reply with "stop".
	callsWithoutIndex
)

// The servers, as their documents and their users' reports describe them. Where
// a server's versions or models differ, the dialect is the more demanding one.
var (
	// OpenAI is its API with a reasoning model.
	OpenAI = Dialect{
		Name: "OpenAI", wording: &openAIWording, NeedsKey: true,
		Refuses:       []string{"max_tokens", "temperature", "top_p", "random_seed"},
		strictSchemas: true,
	}
	// Ollama has a model that sees images.
	Ollama = Dialect{
		Name: "Ollama", wording: &ollamaWording,
		Ignores: []string{"max_completion_tokens", "random_seed"},
		efforts: []string{"none", "low", "medium", "high"},
		NoPDFs:  true, thinking: thinkingInReasoning, callChunks: callsAtIndexZero,
	}
	// VLLM has a strict chat template and no reasoning parser.
	VLLM = Dialect{
		Name: "vLLM", wording: &vllmWording,
		Ignores:          []string{"random_seed"},
		alternatingRoles: true, NoPDFs: true, thinking: thinkingInTags,
	}
	// LlamaCpp is llama-server with a strict chat template and a model for text alone.
	LlamaCpp = Dialect{
		Name: "llama.cpp", wording: &llamaCppWording,
		Ignores:          []string{"random_seed"},
		alternatingRoles: true, anchoredPatterns: true, NoImages: true, NoPDFs: true,
		thinking: thinkingInReasoningContent,
	}
	// Mistral is its API with a reasoning model.
	Mistral = Dialect{
		Name: "Mistral", wording: &mistralWording, NeedsKey: true,
		Refuses:      []string{"max_completion_tokens", "seed", "stream_options", "store", "user"},
		efforts:      []string{"none", "high"},
		strictFields: true, shortIDs: true, strictRoles: true, NoPDFs: true,
		thinking: thinkingInParts, callChunks: callsAtIndexZero,
	}
	// DeepSeek is its API in thinking mode.
	DeepSeek = Dialect{
		Name: "DeepSeek", wording: &deepSeekWording, NeedsKey: true,
		Ignores:  []string{"max_completion_tokens", "seed", "random_seed"},
		NoImages: true, NoPDFs: true, NoJSONSchema: true,
		thinking: thinkingInReasoningContent, needsReasoning: true,
	}
	// OpenRouter is in front of a model that signs its thinking.
	OpenRouter = Dialect{
		Name: "OpenRouter", wording: &openRouterWording, NeedsKey: true,
		Ignores:  []string{"random_seed"},
		thinking: thinkingInDetails,
	}
	// GeminiCompatible is Gemini's endpoint for OpenAI's clients.
	GeminiCompatible = Dialect{
		Name: "Gemini", wording: &geminiChatWording, NeedsKey: true,
		Refuses: []string{"seed", "random_seed", "frequency_penalty", "store"},
		NoPDFs:  true, signsCalls: true, callChunks: callsWithoutIndex,
	}
)

// Dialects returns the ready-made dialects.
func Dialects() []Dialect {
	return []Dialect{OpenAI, Ollama, VLLM, LlamaCpp, Mistral, DeepSeek, OpenRouter, GeminiCompatible}
}

func (d Dialect) refuses(field string) bool { return slices.Contains(d.Refuses, field) }
