package tools

import (
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hearth/hearth/agent"
)

// Whatever the model gives as an argument, the URL keeps its server, its segments and the names in its query.
func FuzzURLTemplates(f *testing.F) {
	f.Add("https://shop.example/orders/{a}/x%2Fy?id={b}&n=1#top", "../../admin?x=1#")
	f.Add("http://user:pw@shop.example:81/ä/{a}.{b}", "%2e%2e")
	f.Fuzz(func(t *testing.T, template, value string) {
		parsed, err := parseURLTemplate(template)
		if err != nil || strings.Contains(template, "$") {
			return // A built-in placeholder needs a turn.
		}
		fill := func(value string) *url.URL {
			call := &agent.Call{Args: map[string]any{}}
			for _, name := range parsed.names {
				call.Args[name] = value
			}
			target, _, err := parsed.fill(t.Context(), call)
			if err != nil {
				return nil
			}
			sent, err := url.Parse(target.String())
			if err != nil {
				t.Fatal(err)
			}
			return sent
		}
		plain, sent := fill("plain"), fill(value)
		if sent != nil && !slices.Equal(shapeOf(sent), shapeOf(plain)) {
			t.Fatalf("%q turns %v into %v", value, plain, sent)
		}
	})
}

// shapeOf returns what no argument may change.
func shapeOf(u *url.URL) []string {
	shape := []string{u.Scheme, u.User.String(), u.Host, u.Fragment}
	for segment := range strings.SplitSeq(u.EscapedPath(), "/") {
		text, _ := url.PathUnescape(segment) // An escaped path has no bad escape.
		if text != "" && text != "." && text != ".." {
			text = "a name"
		}
		shape = append(shape, text)
	}
	for pair := range strings.SplitSeq(u.RawQuery, "&") {
		name, _, _ := strings.Cut(pair, "=")
		shape = append(shape, name)
	}
	return shape
}

// A time that schedule_run accepts is never now or past, or an agent could answer itself without end.
func FuzzRunTimes(f *testing.F) {
	f.Add("2030-03-31 02:30", "", "Europe/Oslo")
	f.Add("2030-05-17T09:00:00+02:00", "0", "")
	f.Add("", "1e300", "America/Sao_Paulo")
	f.Add("0001-01-01T00:00:00Z", "NaN", "")
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	f.Fuzz(func(t *testing.T, at, delay, zoneName string) {
		given := when{At: at, Delay: delay, TimeZone: zoneName}
		zone, err := given.zone(time.UTC)
		if err != nil {
			return
		}
		request, err := given.request(now, zone)
		isLater := request.Delay > 0 || request.At.After(now)
		if err == nil && (!isLater || request.Delay < 0) {
			t.Fatalf("%+v is at %v, after %v", given, request.At, request.Delay)
		}
	})
}
