// Package modelrules holds the rules that the clients of all model providers share.
package modelrules

import (
	"fmt"

	"github.com/hearth/hearth/sessionstore"
)

// These are keys of a part's PartMetadata. The metadata is stored with the part,
// so a client can read back on any instance what it has noted there.
const (
	// MetadataPrefix starts each of Hearth's own keys. No such key is sent to a provider.
	MetadataPrefix = "hearth/"
	// GeminiKey says which backend and model signed the part.
	GeminiKey = MetadataPrefix + "gemini"
	// OpenAIKey holds what an OpenAI-compatible server attached to a message or a call.
	OpenAIKey = MetadataPrefix + "openai"
)

// CodeEmpty is the ErrorCode of a reply that ended normally and said nothing.
const CodeEmpty = "EMPTY_RESPONSE"

// MaxReplyBytes bounds the content of one reply. A larger one could not be stored.
const MaxReplyBytes = sessionstore.MaxEventBytes

// ErrReplyTooLarge ends a reply that has passed MaxReplyBytes. A client
// does not retry it, and yields it with no ModelError around it.
var ErrReplyTooLarge = fmt.Errorf("the model's reply has more than %d bytes (16 MiB)", MaxReplyBytes)
