package record

import (
	"bytes"
	"encoding/binary"
	"errors"

	"github.com/hearth/hearth/sessionstore/backend"
)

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
