// Package record holds what everything that stores records on a backend shares:
// the format version, safe names, and retries.
package record

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/sessionstore/backend"
)

// Header is the first line of every record, and names its format version.
const Header = "hearth/1\n"

// ErrFormat means that a record is damaged or was written by a newer release.
var ErrFormat = errors.New("unreadable stored data")

// Body returns what follows the record's header.
func Body(r backend.Record) ([]byte, error) {
	if body, ok := bytes.CutPrefix(r.Data, []byte(Header)); ok {
		return body, nil
	}
	first, _, _ := bytes.Cut(r.Data, []byte("\n"))
	if version, ok := bytes.CutPrefix(first, []byte("hearth/")); ok {
		return nil, fmt.Errorf("%w: record %s has format version %.8q and this release reads version 1; upgrade Hearth",
			ErrFormat, r.Key.ID, version)
	}
	return nil, Damaged(r.Key, errors.New("it has no format version"))
}

// Damaged describes a record that cannot be read.
func Damaged(key backend.Key, cause error) error {
	return fmt.Errorf("%w: record %s: %w", ErrFormat, key.ID, cause)
}

// Encode returns the data of a record that holds v as JSON.
func Encode(v any) ([]byte, error) {
	body, err := jsonx.Marshal(v)
	return append([]byte(Header), body...), err
}

// Decode reads what Encode wrote. It leaves v alone if the record is absent.
func Decode(r backend.Record, v any) error {
	if r.Version == backend.Absent {
		return nil
	}
	body, err := Body(r)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(body, v); err != nil {
		return Damaged(r.Key, err)
	}
	return nil
}

// Escape makes any text one dot-free segment of a record id. url.PathUnescape reverses it.
func Escape(text string) string {
	var out strings.Builder
	for _, c := range []byte(text) {
		if 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '-' || c == '_' {
			out.WriteByte(c)
		} else {
			fmt.Fprintf(&out, "%%%02X", c)
		}
	}
	return out.String()
}

// Digest names data of any length in 32 characters.
func Digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:16])
}

// Prefix returns a scan of the records whose ids start with prefix, which ends in a dot.
func Prefix(partition backend.Partition, prefix string, limit int) backend.Scan {
	return backend.Scan{Partition: partition, From: prefix, To: prefix[:len(prefix)-1] + "0", Limit: limit}
}

// After returns the first position that follows the given one.
func After(position string) string { return position + "%" }

// vectorHeader follows the format version in a record that holds a vector.
const vectorHeader = Header + "float32\n"

// EncodeVector returns the data of a record that holds a vector.
func EncodeVector(vector []float32) []byte {
	data, _ := binary.Append([]byte(vectorHeader), binary.LittleEndian, vector) // It takes any []float32.
	return data
}

// IsVector reports whether EncodeVector made the record's data.
func IsVector(r backend.Record) bool { return bytes.HasPrefix(r.Data, []byte(vectorHeader)) }

// DecodeVector reads what EncodeVector wrote.
func DecodeVector(r backend.Record) ([]float32, error) {
	if _, err := Body(r); err != nil {
		return nil, err
	}
	body, ok := bytes.CutPrefix(r.Data, []byte(vectorHeader))
	if !ok || len(body)%4 != 0 {
		return nil, Damaged(r.Key, errors.New("it is not a vector"))
	}
	vector := make([]float32, len(body)/4)
	_, err := binary.Decode(body, binary.LittleEndian, vector)
	return vector, err
}
