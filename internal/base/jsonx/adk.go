package jsonx

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"
)

// This file decodes JSON from ADK's runtimes and clients. DecodeADK fills a Go value and returns the members
// that the value has no field for, each with its Path. Insert puts such members back into encoded JSON,
// so that nothing is lost on the way through Hearth.

// DecodeADK decodes JSON as ADK's runtimes write it: the keys of structs in
// camelCase or snake_case, and bytes in any of the four base64 forms. It returns
// the members that v has no place for. An error names the field at fault.
func DecodeADK(data []byte, v any) ([]Member, error) {
	if !utf8.Valid(data) {
		return nil, errors.New("the text is not valid UTF-8")
	}
	d := adkDecoder{in: json.NewDecoder(bytes.NewReader(data))}
	d.in.UseNumber()
	if err := d.decodeValue(reflect.ValueOf(v).Elem()); err != nil {
		return nil, d.explain(err)
	}
	if _, err := d.in.Token(); !errors.Is(err, io.EOF) {
		return nil, errors.New("there is text after the JSON value")
	}
	return d.unknown, nil
}

// An adkDecoder walks structs and slices itself, token by token, and leaves all other values to encoding/json.
type adkDecoder struct {
	in *json.Decoder
	// path leads to the value being decoded. After a failure, it names the place for the error.
	path    Path
	unknown []Member
}

// explain rewords an error of encoding/json for whoever sent the JSON, and adds the path.
func (d *adkDecoder) explain(err error) error {
	var mismatch *json.UnmarshalTypeError
	var syntax *json.SyntaxError
	switch {
	case errors.As(err, &mismatch):
		err = fmt.Errorf("want %s, got %s", kindName(mismatch.Type), mismatch.Value)
	case errors.As(err, &syntax):
		err = fmt.Errorf("not valid JSON: %w", err)
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		err = errors.New("not valid JSON: it ends too early")
	}
	if len(d.path) == 0 {
		return err
	}
	return fmt.Errorf("%s: %w", d.path, err)
}

func kindName(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Struct, reflect.Map:
		return "an object"
	case reflect.Slice:
		return "an array"
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Float32, reflect.Float64:
		return "a number"
	}
	return "an integer"
}

var unmarshalerType = reflect.TypeFor[json.Unmarshaler]()

func (d *adkDecoder) decodeValue(v reflect.Value) error {
	t := v.Type()
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	decodesItself := reflect.PointerTo(t).Implements(unmarshalerType)
	switch {
	case decodesItself:
		return d.in.Decode(v.Addr().Interface())
	case t.Kind() == reflect.Struct:
		return d.decodeContainer(v, t, '{', d.decodeMember)
	case t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return d.decodeBase64(v)
	case t.Kind() == reflect.Slice:
		return d.decodeContainer(v, t, '[', d.decodeItem)
	}
	return d.in.Decode(v.Addr().Interface())
}

// decodeContainer decodes an object or an array into v, whose type is t or a pointer to t.
// It calls decodeNext for each member or item.
func (d *adkDecoder) decodeContainer(v reflect.Value, t reflect.Type, open json.Delim, decodeNext func(reflect.Value) error) error {
	token, err := d.in.Token()
	if err != nil {
		return err
	}
	if token == nil {
		return nil // A null leaves v as it is.
	}
	if token != open {
		return fmt.Errorf("want %s", kindName(t))
	}
	if v.Kind() == reflect.Pointer {
		v.Set(reflect.New(t))
		v = v.Elem()
	}
	depth := len(d.path)
	for d.in.More() {
		if err := decodeNext(v); err != nil {
			return err
		}
		d.path = d.path[:depth] // decodeNext added a step.
	}
	_, err = d.in.Token() // the closing bracket
	return err
}

func (d *adkDecoder) decodeItem(list reflect.Value) error {
	d.path = append(d.path, strconv.Itoa(list.Len()))
	list.Set(reflect.Append(list, reflect.Zero(list.Type().Elem())))
	return d.decodeValue(list.Index(list.Len() - 1))
}

// decodeMember decodes an object's next member into its field or, if it has none, adds it to d.unknown.
func (d *adkDecoder) decodeMember(object reflect.Value) error {
	token, err := d.in.Token()
	if err != nil {
		return err
	}
	name, _ := token.(string)
	if field, ok := fieldsOf(object.Type())[foldKey(name)]; ok {
		d.path = append(d.path, field.name)
		return d.decodeValue(object.FieldByIndex(field.index))
	}
	d.path = append(d.path, name)
	var value json.RawMessage
	if err := d.in.Decode(&value); err != nil {
		return err
	}
	if string(value) != "null" {
		d.unknown = append(d.unknown, Member{Path: slices.Clone(d.path), Value: value})
	}
	return nil
}

func (d *adkDecoder) decodeBase64(v reflect.Value) error {
	var data anyBase64
	err := d.in.Decode(&data)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		mismatch.Type = reflect.TypeFor[string]() // The error then asks for a string, and not for an array.
	}
	if err != nil {
		return err
	}
	if data != nil {
		v.SetBytes(data)
	}
	return nil
}

// anyBase64 accepts standard and URL-safe base64, with or without padding. It decodes straight
// from the decoder's buffer, which saves a copy of a file's text.
type anyBase64 []byte

func (b *anyBase64) UnmarshalText(text []byte) error {
	if len(text) == 0 {
		return nil
	}
	encoding := base64.RawStdEncoding
	if bytes.IndexByte(text, '-') >= 0 || bytes.IndexByte(text, '_') >= 0 {
		encoding = base64.RawURLEncoding
	}
	data, err := encoding.AppendDecode([]byte{}, bytes.TrimRight(text, "=\r\n"))
	*b = data
	return err
}

// A field is a struct's field: its name in JSON, and its index for reflect.
type field struct {
	name  string
	index []int
}

// fieldsByType caches the results of fieldsOf.
var fieldsByType sync.Map

// fieldsOf returns the fields of a struct that have a JSON name, by the foldKey of that name.
func fieldsOf(t reflect.Type) map[string]field {
	if known, ok := fieldsByType.Load(t); ok {
		return known.(map[string]field)
	}
	fields := map[string]field{}
	for _, f := range reflect.VisibleFields(t) {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		if name != "" && name != "-" {
			fields[foldKey(name)] = field{name: name, index: f.Index}
		}
	}
	fieldsByType.Store(t, fields)
	return fields
}

// foldKey makes the camelCase and snake_case forms of a key equal.
func foldKey(key string) string { return strings.ToLower(strings.ReplaceAll(key, "_", "")) }

// A Path leads into a JSON value by object keys and array indexes.
type Path []string

// String spells the path as in "parts[0].text".
func (p Path) String() string {
	var out strings.Builder
	for i, step := range p {
		if _, err := strconv.Atoi(step); err == nil {
			out.WriteString("[" + step + "]")
			continue
		}
		if i > 0 {
			out.WriteByte('.')
		}
		out.WriteString(step)
	}
	return out.String()
}

// Lookup returns what lies at the path in value.
func (p Path) Lookup(value json.RawMessage) (json.RawMessage, bool) {
	for _, step := range p {
		value = child(value, step)
		if value == nil {
			return nil, false
		}
	}
	return value, true
}

// child returns the item of an array or the member of an object that step names, or nil if there is none.
func child(value json.RawMessage, step string) json.RawMessage {
	if i, err := strconv.Atoi(step); err == nil {
		list, isArray := asArray(value)
		if isArray && 0 <= i && i < len(list) {
			return list[i]
		}
	}
	object, isObject := asObject(value)
	if !isObject {
		return nil
	}
	return object[step]
}

func asObject(value json.RawMessage) (object map[string]json.RawMessage, ok bool) {
	err := json.Unmarshal(value, &object)
	return object, err == nil && object != nil
}

// asArray treats null as an array with no items.
func asArray(value json.RawMessage) (list []json.RawMessage, ok bool) {
	err := json.Unmarshal(value, &list)
	return list, err == nil
}

// A Member is a value and its place in a larger one.
type Member struct {
	Path  Path            `json:"path"`
	Value json.RawMessage `json:"value"`
}

// Insert puts the members into a JSON value. It leaves out a member whose parent is not in the value.
func Insert(into json.RawMessage, members []Member) (json.RawMessage, error) {
	if len(members) == 0 {
		return into, nil
	}
	// Group the members by the first step of their paths, and remove that step.
	byStep := map[string][]Member{}
	for _, member := range members {
		if len(member.Path) == 0 {
			return member.Value, nil
		}
		step := member.Path[0]
		byStep[step] = append(byStep[step], Member{Path: member.Path[1:], Value: member.Value})
	}
	if object, ok := asObject(into); ok {
		return insertInObject(object, byStep)
	}
	if list, ok := asArray(into); ok {
		return insertInArray(list, byStep)
	}
	return into, nil
}

func insertInObject(object map[string]json.RawMessage, byKey map[string][]Member) (json.RawMessage, error) {
	for key, members := range byKey {
		value, err := Insert(object[key], members)
		if err != nil {
			return nil, err
		}
		if value == nil {
			delete(object, key)
		} else {
			object[key] = value
		}
	}
	return Marshal(object)
}

func insertInArray(list []json.RawMessage, byIndex map[string][]Member) (json.RawMessage, error) {
	for i, item := range list {
		value, err := Insert(item, byIndex[strconv.Itoa(i)])
		if err != nil {
			return nil, err
		}
		list[i] = value
	}
	return Marshal(list)
}
