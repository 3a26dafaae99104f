package scripted

import (
	"errors"
	"strings"
)

// The server recognises a signature by its text, so signatures stay valid when the server restarts.
const (
	callSignature = "scripted call signature"
	textSignature = "scripted text signature"
	// dummySignature is the one that Google documents for calls Gemini did not make.
	dummySignature = "skip_thought_signature_validator"
)

// BindSignatures makes a thought signature good only on the backend that gave it,
// the Developer API or Vertex AI, wherever in the history it stands. Gemma models
// then give none and take none. By default a signature is good on both backends.
func (s *Server) BindSignatures(bind bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.bindsSignatures = bind
}

func (s *Server) signerFor(request *Request) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case !s.bindsSignatures:
		return ""
	case request.Vertex:
		return "Vertex AI"
	}
	return "the Developer API"
}

func (r *Request) isGemma() bool { return strings.HasPrefix(r.Model, "gemma") }

// sign returns this request's form of callSignature or textSignature.
func (r *Request) sign(signature string) []byte {
	switch {
	case r.signer == "":
		return []byte(signature)
	case r.isGemma():
		return nil
	}
	return []byte(signature + " of " + r.signer)
}

// acceptsCallSignature reports whether a signature is valid for a call of the current turn. Gemma needs none.
func (r *Request) acceptsCallSignature(signature []byte) bool {
	return r.isGemma() || string(signature) == dummySignature || strings.HasPrefix(string(signature), callSignature)
}

// checkSigners refuses a bound signature that is not this backend's.
func (r *Request) checkSigners() error {
	if r.signer == "" {
		return nil
	}
	for _, part := range r.parts() {
		signature := string(part.ThoughtSignature)
		known := signature == dummySignature || strings.HasSuffix(signature, " of "+r.signer)
		if signature != "" && (!known || r.isGemma()) {
			return errors.New("Corrupted thought signature.") //nolint:staticcheck,revive // Gemini's own words.
		}
	}
	return nil
}
