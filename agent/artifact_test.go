package agent_test

import (
	"context"
	"errors"
	"testing"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
)

func TestEachSaveArtifactIsAVersion(t *testing.T) {
	onEveryStore(t, func(r *rig) {
		r.tool("write", func(_ context.Context, call *agent.Call) (any, error) {
			draftErr := call.SaveArtifact("a", genai.NewPartFromText("draft"))
			finalErr := call.SaveArtifact("a", genai.NewPartFromText("final"))
			return "ok", errors.Join(draftErr, finalErr)
		})
		r.script(calling("write"))
		r.wantIn(toJSON(r.run(ask("go"))[1]), `"artifactDelta":{"a":1}`)
		for version, want := range []string{"draft", "final"} {
			artifact, err := r.newStore().Artifact(r.Context(), session, "a", version)
			if err != nil {
				r.Fatal(err)
			}
			r.equal("the version's text", artifact.Part.Text, want)
		}
	})
}
