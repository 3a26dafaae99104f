package jsonx

import (
	"bytes"
	"encoding/json"
)

// maxSharedBytes bounds the texts that share a Series' buffer, and so the memory that it holds between them.
const maxSharedBytes = 16 << 10

// A Series decodes many short texts, one after another. They share one decoder,
// which takes more memory than a short text's value does. The zero value is ready to use.
type Series struct {
	text    bytes.Reader
	decoder *json.Decoder
	// given is how many bytes the decoder has been given.
	given int64
}

// Unmarshal does as the function Unmarshal. Any UnmarshalJSON method in v must copy what it keeps.
func (s *Series) Unmarshal(data []byte, v any) error {
	if len(data) > maxSharedBytes {
		return Unmarshal(data, v)
	}
	if s.decoder == nil {
		s.decoder = json.NewDecoder(&s.text)
		s.decoder.UseNumber()
		s.given = 0
	}
	s.text.Reset(data)
	s.given += int64(len(data))
	err := s.decoder.Decode(v)
	s.text.Reset(nil)
	if err != nil || s.decoder.InputOffset() != s.given {
		s.decoder = nil // It would carry its error, or the rest of this text, over to the next.
	}
	return err
}
