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

// DecodeADK decodes JSON as ADK's runtimes write it: the keys of structs in
// camelCase or snake_case, and bytes in any of the four base64 forms. It returns
// the members that v has no place for. An error names the field at fault.
func DecodeADK(data []byte, v any) ([]Member, error) {
	if !utf8.Valid(data) {
		return nil, errors.New("the text is not valid UTF-8")
	}
	d := adkDecoder{in: json.NewDecoder(bytes.NewReader(data))}
	d.in.UseNumber()
	if err := d.value(reflect.ValueOf(v).Elem()); err != nil {
		return nil, d.explain(err)
	}
	if _, err := d.in.Token(); !errors.Is(err, io.EOF) {
		return nil, errors.New("there is text after the JSON value")
	}
	return d.unknown, nil
}

type adkDecoder struct {
	in *json.Decoder
	// path is left as it stands when decoding fails, to name the place.
	path    Path
	unknown []Member
}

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

var unmarshaler = reflect.TypeFor[json.Unmarshaler]()

func (d *adkDecoder) value(v reflect.Value) error {
	t := v.Type()
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch {
	case reflect.PointerTo(t).Implements(unmarshaler):
	case t.Kind() == reflect.Struct:
		return d.container(v, t, '{', d.member)
	case t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return d.base64(v)
	case t.Kind() == reflect.Slice:
		return d.container(v, t, '[', d.item)
	}
	return d.in.Decode(v.Addr().Interface())
}

func (d *adkDecoder) container(v reflect.Value, t reflect.Type, open json.Delim, next func(reflect.Value) error) error {
	token, err := d.in.Token()
	if err != nil || token == nil {
		return err
	}
	if token != open {
		return fmt.Errorf("want %s", kindName(t))
	}
	if v.Kind() == reflect.Pointer {
		v.Set(reflect.New(t))
		v = v.Elem()
	}
	for depth := len(d.path); d.in.More(); d.path = d.path[:depth] {
		if err := next(v); err != nil {
			return err
		}
	}
	_, err = d.in.Token()
	return err
}

func (d *adkDecoder) item(list reflect.Value) error {
	d.path = append(d.path, strconv.Itoa(list.Len()))
	list.Set(reflect.Append(list, reflect.Zero(list.Type().Elem())))
	return d.value(list.Index(list.Len() - 1))
}

func (d *adkDecoder) member(object reflect.Value) error {
	token, err := d.in.Token()
	if err != nil {
		return err
	}
	name, _ := token.(string)
	if field, ok := fieldsOf(object.Type())[foldKey(name)]; ok {
		d.path = append(d.path, field.name)
		return d.value(object.FieldByIndex(field.index))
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

func (d *adkDecoder) base64(v reflect.Value) error {
	var data anyBase64
	err := d.in.Decode(&data)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		mismatch.Type = reflect.TypeFor[string]()
	}
	if err != nil || data == nil {
		return err
	}
	v.SetBytes(data)
	return nil
}

// anyBase64 decodes straight from the decoder's buffer, which spares a copy of a file's text.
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

type field struct {
	name  string
	index []int
}

var fieldsByType sync.Map

func fieldsOf(t reflect.Type) map[string]field {
	if known, ok := fieldsByType.Load(t); ok {
		return known.(map[string]field)
	}
	fields := map[string]field{}
	for _, f := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" && name != "-" {
			fields[foldKey(name)] = field{name, f.Index}
		}
	}
	fieldsByType.Store(t, fields)
	return fields
}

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
		var object map[string]json.RawMessage
		if list, i, ok := index(value, step); ok {
			value = list[i]
		} else if json.Unmarshal(value, &object) != nil || object[step] == nil {
			return nil, false
		} else {
			value = object[step]
		}
	}
	return value, true
}

func index(value json.RawMessage, step string) (list []json.RawMessage, i int, ok bool) {
	i, err := strconv.Atoi(step)
	if err != nil || json.Unmarshal(value, &list) != nil {
		return nil, 0, false
	}
	return list, i, i >= 0 && i < len(list)
}

// A Member is a value and its place in a larger one.
type Member struct {
	Path  Path            `json:"path"`
	Value json.RawMessage `json:"value"`
}

// Insert puts the members into a JSON value. One whose parent is gone is left out.
func Insert(into json.RawMessage, members []Member) (json.RawMessage, error) {
	below := map[string][]Member{}
	for _, m := range members {
		if len(m.Path) == 0 {
			return m.Value, nil
		}
		below[m.Path[0]] = append(below[m.Path[0]], Member{m.Path[1:], m.Value})
	}
	var object map[string]json.RawMessage
	var list []json.RawMessage
	var err error
	switch {
	case len(members) == 0:
	case json.Unmarshal(into, &object) == nil && object != nil:
		for key, inner := range below {
			if object[key], err = Insert(object[key], inner); err != nil {
				return nil, err
			} else if object[key] == nil {
				delete(object, key)
			}
		}
		return Marshal(object)
	case json.Unmarshal(into, &list) == nil:
		for i := range list {
			if list[i], err = Insert(list[i], below[strconv.Itoa(i)]); err != nil {
				return nil, err
			}
		}
		return Marshal(list)
	}
	return into, nil
}
