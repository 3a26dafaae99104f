package scripted

import (
	"fmt"
	"net/http"
	"slices"
)

// A Refusal is a provider's answer to a request that it will not take.
// Unlike a Fault, it follows from the request, so the same request gets it again.
type Refusal struct {
	Status  int
	Message string

	// overflow lets each provider put a refusal of ContextWindow in its own words.
	overflow *overflow
}

type overflow struct{ tokens, window int }

func (r *Refusal) Error() string { return r.Message }

// A Check looks at a well-formed request, and returns nil to let it through. It may be called concurrently.
type Check func(*Request) *Refusal

// Refuse replaces the server's checks. With none it refuses only malformed requests.
func (s *Server) Refuse(checks ...Check) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.checks = slices.Clone(checks)
}

// check returns the first refusal that a request meets, or nil.
func (s *Server) check(request *Request) *Refusal {
	s.mu.Lock()
	checks := s.checks
	s.mu.Unlock()
	for _, check := range checks {
		if refusal := check(request); refusal != nil {
			return refusal
		}
	}
	return nil
}

// ContextWindow refuses a request of more than so many tokens, in the provider's
// own words. A token is four bytes of the request's body.
func ContextWindow(tokens int) Check {
	return func(request *Request) *Refusal {
		if int(request.tokens) <= tokens {
			return nil
		}
		refusal := invalidArgument("The input token count (%d) exceeds the maximum number of tokens allowed (%d).",
			request.tokens, tokens)
		refusal.overflow = &overflow{tokens: int(request.tokens), window: tokens}
		return refusal
	}
}

// ExpiredFile refuses a request that refers to the file at a URI.
func ExpiredFile(uri string) Check {
	return func(request *Request) *Refusal {
		for _, content := range request.Contents {
			for _, part := range content.Parts {
				if part.FileData != nil && part.FileData.FileURI == uri {
					return &Refusal{
						Status:  http.StatusForbidden,
						Message: fmt.Sprintf("You do not have permission to access the File %s or it may not exist.", uri),
					}
				}
			}
		}
		return nil
	}
}
