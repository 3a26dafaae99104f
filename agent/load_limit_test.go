package agent_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/hearth/hearth/agent"
)

func TestTenFilesCanBeLoadedAtOnce(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.bot.Tools = []agent.Tool{agent.LoadArtifacts()}
		var names []string
		for size := 1; size <= 11; size++ {
			r.run(withFile(fmt.Sprint("photo ", size), photo(fmt.Sprint(size, ".png"), size)))
			names = append(names, fmt.Sprintf(`"%d.png"`, size))
		}
		load := func(count int) {
			r.script(calling(`load_artifacts {"artifact_names":[` + strings.Join(names[:count], ",") + `]}`))
			r.run(ask(fmt.Sprint("look at ", count)))
		}
		inHistory := r.filesShown()

		load(11)
		r.wantIn(toJSON(r.lastRequest().Results), "from 1 to 10 names")
		r.equal("the files after a refusal", r.filesShown(), inHistory)
		load(10)
		r.equal("the files", r.filesShown(), slices.Concat(inHistory, inHistory[:10]))
	})
}

func TestLoadedFilesMayFillTheirLimitAndNotAByteMore(t *testing.T) {
	const half = 8 << 20
	inBubble(t, func(r *rig) {
		r.bot.Tools = []agent.Tool{agent.LoadArtifacts()}
		for name, size := range map[string]int{"a": half, "b": half, "larger": half + 1} {
			r.tool("save_"+name, func(_ context.Context, call *agent.Call) (any, error) {
				return "ok", call.SaveArtifact(name, photo(name, size))
			})
			r.script(calling("save_" + name))
			r.run(ask("save " + name))
		}
		r.script(calling(`load_artifacts {"artifact_names":["a","b"]}`))
		r.run(ask("look at both"))
		r.equal("files that fill the limit", r.filesShown(), []int{half, half})
		r.script(calling(`load_artifacts {"artifact_names":["a","larger"]}`))
		r.run(ask("look again"))
		r.equal("files with a byte more", r.filesShown(), []int{half})
	})
}
