package functions

import (
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/rs/cors"
)

// checkLocal guards a server that has no authentication from the pages in its
// user's browser. A foreign Origin is such a page, and a foreign Host is one that
// has pointed its own name at this machine. An address cannot be pointed elsewhere.
func (h *Handler) checkLocal(r *http.Request) error {
	host := strings.ToLower((&url.URL{Host: r.Host}).Hostname())
	if host != "localhost" && !strings.HasSuffix(host, ".localhost") && net.ParseIP(host) == nil &&
		!slices.ContainsFunc(h.config.Hosts, func(known string) bool { return strings.EqualFold(known, host) }) {
		return forbidden(fmt.Sprintf("This server has no authentication, and does not answer to the name %.100q. Add it to --hosts, or choose an --auth.", host))
	}
	origin := r.Header.Get("Origin")
	if origin == "" || origin == "http://"+r.Host || origin == "https://"+r.Host || slices.Contains(h.config.Origins, origin) {
		return nil
	}
	return forbidden(fmt.Sprintf("This server does not answer pages of %.100q. Add that to --cors-origins.", origin))
}

func withCORS(next http.Handler, origins []string) (http.Handler, error) {
	if len(origins) == 0 {
		return next, nil
	}
	for _, origin := range origins {
		u, err := url.Parse(origin)
		if err != nil || u.Host == "" || origin != strings.ToLower(u.Scheme+"://"+u.Host) || strings.Contains(origin, "*") {
			return nil, fmt.Errorf("the CORS origin %q must be like https://app.example.com: in lower case, with no path and no *", origin)
		}
	}
	return cors.New(cors.Options{
		AllowedOrigins: origins,
		AllowedMethods: []string{http.MethodGet, http.MethodPost, http.MethodPatch, http.MethodDelete},
		AllowedHeaders: []string{"Authorization", "Content-Type", idempotencyHeader, "Traceparent"},
		ExposedHeaders: []string{"Retry-After", nextPageHeader},
		MaxAge:         3600,
	}).Handler(next), nil
}
