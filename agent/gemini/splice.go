package gemini

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"io"
	"net/http"
)

// This file saves memory on a long history, by keeping its JSON out of the SDK altogether.

// smallBodyBytes is the size up to which a body is joined into one piece. Over HTTP/1, net/http sends such a body
// together with its headers. For any other kind of reader it flushes the headers first, and allocates 32 KiB.
const smallBodyBytes = 32 << 10

// A splice puts the contents into a request after the SDK has encoded it. The SDK is given only a marker,
// because it would make two more copies of the contents, and keep one until the reply is whole.
type splice struct {
	marker   json.RawMessage
	contents json.RawMessage
}

func newSplice(contents json.RawMessage) *splice {
	marker := json.RawMessage(`"` + rand.Text() + `"`)
	return &splice{marker: marker, contents: contents}
}

// into returns a copy of the request that has the contents in place of the marker.
func (s *splice) into(request *http.Request) (*http.Request, error) {
	if s == nil || request.Body == nil {
		return request, nil
	}
	outline, err := io.ReadAll(request.Body)
	_ = request.Body.Close()
	if err != nil {
		return nil, err
	}
	pieces := [][]byte{outline}
	if before, after, found := bytes.Cut(outline, s.marker); found {
		pieces = [][]byte{before, s.contents, after}
	}

	whole := request.Clone(request.Context())
	whole.ContentLength = 0
	for _, piece := range pieces {
		whole.ContentLength += int64(len(piece))
	}
	if whole.ContentLength <= smallBodyBytes {
		pieces = [][]byte{bytes.Join(pieces, nil)}
	}
	whole.Body = readerOf(pieces)
	whole.GetBody = func() (io.ReadCloser, error) { return readerOf(pieces), nil }
	return whole, nil
}

func readerOf(pieces [][]byte) io.ReadCloser {
	if len(pieces) == 1 {
		return io.NopCloser(bytes.NewReader(pieces[0]))
	}
	var readers []io.Reader
	for _, piece := range pieces {
		readers = append(readers, bytes.NewReader(piece))
	}
	return io.NopCloser(io.MultiReader(readers...))
}
