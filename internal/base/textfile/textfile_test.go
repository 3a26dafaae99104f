package textfile_test

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/hearth/hearth/internal/base/textfile"
)

func TestEveryUsualEncodingGivesTheSameText(t *testing.T) {
	const want = "aé🔥"
	for name, saved := range map[string]string{
		"UTF-8":             want,
		"UTF-8 with a mark": "\xef\xbb\xbf" + want,
		"UTF-16LE":          "\xff\xfea\x00\xe9\x00\x3d\xd8\x25\xdd",
		"UTF-16BE":          "\xfe\xff\x00a\x00\xe9\xd8\x3d\xdd\x25",
	} {
		if got, err := textfile.Decode([]byte(saved)); err != nil || string(got) != want {
			t.Errorf("Decode of %s gave %q, %v", name, got, err)
		}
		if got, err := io.ReadAll(textfile.Reader(iotest.OneByteReader(strings.NewReader(saved)))); err != nil || string(got) != want {
			t.Errorf("Reader of %s gave %q, %v", name, got, err)
		}
	}
}
