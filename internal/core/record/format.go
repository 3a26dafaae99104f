// Package record is the layer between a backend and the code that stores records on it.
//
//	format.go  the header and encoding of a record's data, and safe record ids
//	db.go      loads and commits with deadlines and retries
//	fence.go   updates that stop once another worker has taken over the job
//	scrub.go   clearing deleted data from a database's files
//	write.go   versions, counters and positions, which the backends share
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

// header2 is the first line of a record that the release with only format 1 would misread. Only a head can have it.
const header2 = "hearth/2\n"

// ErrFormat means that a record is damaged or was written by a newer release.
var ErrFormat = errors.New("unreadable stored data")

// Body returns what follows the record's header.
func Body(r backend.Record) ([]byte, error) {
	if body, ok := bytes.CutPrefix(r.Data, []byte(Header)); ok {
		return body, nil
	}
	if bytes.HasPrefix(r.Data, []byte(versionPrefix)) {
		return nil, Newer(r)
	}
	return nil, Damaged(r.Key, errors.New("it has no format version"))
}

const versionPrefix = "hearth/"

// Newer describes a record that a later release has written.
func Newer(r backend.Record) error {
	first, _, _ := bytes.Cut(r.Data, []byte("\n"))
	version := bytes.TrimPrefix(first, []byte(versionPrefix))
	return fmt.Errorf("%w: record %s has format version %.8q, which this release cannot read; upgrade Hearth", ErrFormat, r.Key.ID, version)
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

// AsFormat2 returns the data that Encode gave, marked as format 2.
func AsFormat2(data []byte) []byte { return append([]byte(header2), data[len(Header):]...) }

// IsFormat2 reports whether a record is marked as format 2.
func IsFormat2(r backend.Record) bool { return bytes.HasPrefix(r.Data, []byte(header2)) }

// DecodeEitherFormat is Decode for a kind of record that can be in format 2.
func DecodeEitherFormat(r backend.Record, v any) error {
	if IsFormat2(r) {
		r.Data = append([]byte(Header), r.Data[len(header2):]...)
	}
	return Decode(r, v)
}

// Escape makes any text one dot-free segment of a record id. url.PathUnescape reverses it.
func Escape(text string) string {
	var out strings.Builder
	for _, c := range []byte(text) {
		isLetter := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
		isDigit := '0' <= c && c <= '9'
		if isLetter || isDigit || c == '-' || c == '_' {
			out.WriteByte(c)
		} else {
			fmt.Fprintf(&out, "%%%02X", c)
		}
	}
	return out.String()
}

// Digest returns a hash of the data, as 32 hexadecimal digits.
func Digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:16])
}

// Prefix returns a scan of the records whose ids start with prefix, which ends in a dot.
func Prefix(partition backend.Partition, prefix string, limit int) backend.Scan {
	// Of the characters that an id can hold, "0" is the next after ".".
	end := prefix[:len(prefix)-1] + "0"
	return backend.Scan{Partition: partition, From: prefix, To: end, Limit: limit}
}

// After returns the first position that follows the given one. "%" is the lowest character that an id can hold.
func After(position string) string { return position + "%" }

// vectorHeader follows the format version in a record that holds a vector.
const vectorHeader = Header + "float32\n"

// EncodeVector returns the data of a record that holds a vector.
func EncodeVector(vector []float32) []byte {
	data, _ := binary.Append([]byte(vectorHeader), binary.LittleEndian, vector) // Append cannot fail for a []float32.
	return data
}

// IsVector reports whether EncodeVector made the record's data.
func IsVector(r backend.Record) bool { return bytes.HasPrefix(r.Data, []byte(vectorHeader)) }

// DecodeVector reads what EncodeVector wrote.
func DecodeVector(r backend.Record) ([]float32, error) {
	if _, err := Body(r); err != nil {
		return nil, err
	}
	const bytesPerNumber = 4
	body, ok := bytes.CutPrefix(r.Data, []byte(vectorHeader))
	if !ok || len(body)%bytesPerNumber != 0 {
		return nil, Damaged(r.Key, errors.New("it is not a vector"))
	}
	vector := make([]float32, len(body)/bytesPerNumber)
	_, err := binary.Decode(body, binary.LittleEndian, vector)
	return vector, err
}
