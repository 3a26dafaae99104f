package sessionstore_test

import (
	"encoding/json"
	"strings"
	"testing"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/sessionstore"
)

func TestEachSaveInOneEventIsAVersion(t *testing.T) {
	onEveryStore(t, func(b *notebook) {
		file := func(name, text string) sessionstore.Artifact {
			return sessionstore.Artifact{Name: name, Part: genai.NewPartFromText(text)}
		}
		save := func(artifacts ...sessionstore.Artifact) *sessionstore.Event {
			event, err := b.store.Append(b.Context(), b.key, &sessionstore.Event{Author: "bot", Artifacts: artifacts})
			b.ok(err)
			return event
		}
		versions := func(key sessionstore.Key, name string) string {
			listed, err := b.store.ArtifactVersions(b.Context(), key, name)
			b.ok(err)
			var texts []string
			for _, version := range listed {
				artifact, err := b.store.Artifact(b.Context(), key, name, version.Version)
				b.ok(err)
				texts = append(texts, artifact.Part.Text)
			}
			return strings.Join(texts, " ")
		}

		first := save(file("a", "one"), file("user:b", "one"), file("a", "two"), file("user:b", "two"))
		apitest.Contains(b, "the event", string(b.encode(first)), `"artifactDelta":{"a":1,"user:b":1}`)
		apitest.Equal(b, "the user's versions", versions(b.key, "user:b"), "one two")
		second := save(file("a", "three"), file("a", "four"))
		apitest.Equal(b, "the versions", versions(b.key, "a"), "one two three four")

		fork := b.fork(second.InvocationID)
		apitest.Equal(b, "a fork's", versions(fork, "a"), "one two")

		var exported sessionstore.Session
		b.ok(json.Unmarshal(b.encode(b.get(b.key)), &exported))
		seed := exported.Seed()
		for artifact, err := range b.store.AllArtifacts(b.Context(), b.key) {
			b.ok(err)
			seed.Artifacts = append(seed.Artifacts, *artifact)
		}
		apitest.Equal(b, "an import's", versions(b.create(seed), "a"), "one two three four")

		_, err := b.store.Rewind(b.Context(), b.key, second.InvocationID)
		b.ok(err)
		apitest.Equal(b, "after a rewind", versions(b.key, "a"), "one two")

		deletion := sessionstore.Artifact{Name: "a", Deleted: true}
		save(file("a", "five"), deletion, file("a", "six"))
		apitest.Equal(b, "after a deletion between two saves", versions(b.key, "a"), "six")
	})
}
