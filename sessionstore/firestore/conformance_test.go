package firestore_test

import (
	"testing"

	"github.com/hearth/hearth/emulator"
	"github.com/hearth/hearth/sessionstore/backend"
	"github.com/hearth/hearth/sessionstore/storetest"
)

func newCloud(t *testing.T, options ...emulator.Options) *emulator.Cloud {
	t.Helper()
	cloud := emulator.New(t, options...)
	cloud.NeedFirestore(t)
	return cloud
}

func TestConformance(t *testing.T) {
	storetest.Run(t, func(t *testing.T) backend.Backend { return newCloud(t).Backend() })
}
