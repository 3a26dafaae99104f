package vertex_test

import (
	"testing"

	"github.com/hearth/hearth/internal/testkit/teststores"
	"github.com/hearth/hearth/sessionstore/storetest"
)

func TestConformance(t *testing.T) {
	const noCondition = "Vertex AI Sessions has no conditional write"
	storetest.Run(t, teststores.Vertex.Open,
		storetest.Gap{Promise: storetest.AtomicCommits, Reason: "Vertex AI Sessions has no transaction"},
		storetest.Gap{Promise: storetest.OneTurnAtATime, Reason: noCondition},
		storetest.Gap{Promise: storetest.RetriesRepeatNothing, Reason: noCondition},
		storetest.Gap{Promise: storetest.NoLostUpdates, Reason: noCondition},
	)
}
