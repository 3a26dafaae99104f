package config

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hearth/hearth/internal/base/jsonx"
)

// decode stores n in what target points to, and refuses unknown keys. A struct's
// keys are its json tags, in snake_case or camelCase, which lets it fill genai's
// types too. A field of type node keeps its value for later.
func (n node) decode(target any) error { return n.store(reflect.ValueOf(target).Elem()) }

func (n node) store(v reflect.Value) (err error) {
	if kept, ok := v.Addr().Interface().(*node); ok {
		*kept = n
		return nil
	}
	if n.kind == null {
		return nil
	}
	switch target := v.Addr().Interface().(type) {
	case *json.RawMessage:
		*target, err = n.json()
		return err
	case *[]byte:
		if n.kind == scalar {
			return n.storeBase64(target)
		}
	case *time.Duration:
		if *target, err = time.ParseDuration(n.text); err != nil {
			return n.mismatch("a duration such as 30s")
		}
		return nil
	}
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return n.store(v.Elem())
	case reflect.Struct:
		return n.storeStruct(v)
	case reflect.Map:
		return n.storeMap(v)
	case reflect.Slice:
		return n.storeSlice(v)
	case reflect.String:
		if n.kind != scalar {
			return n.failf("must be text; put it in quotes if it starts with { or [, or holds a colon")
		}
		v.SetString(n.text)
		return nil
	}
	return n.storeScalar(v)
}

// storeBase64 takes both alphabets, as ADK does, and text that is wrapped over lines.
func (n node) storeBase64(target *[]byte) error {
	standard := strings.NewReplacer("-", "+", "_", "/", "=", "", " ", "").Replace(n.text)
	data, err := base64.RawStdEncoding.DecodeString(standard)
	if err != nil {
		return n.failf("must be base64: %w", err)
	}
	*target = data
	return nil
}

func (n node) storeScalar(v reflect.Value) error {
	data, err := n.json()
	if err != nil {
		return err
	}
	want := "a whole number in range"
	switch {
	case v.Kind() == reflect.Bool:
		want = "true or false"
	case v.CanFloat():
		want = "a number"
	}
	// The parser takes 1e-3 for text, and people put numbers in quotes.
	if _, isText := n.value.(string); isText && v.Kind() != reflect.Interface && n.text != "null" {
		data = []byte(n.text)
	}
	if json.Unmarshal(data, v.Addr().Interface()) != nil {
		return n.mismatch(want)
	}
	return nil
}

func (n node) storeStruct(v reflect.Value) error {
	if n.kind != mapping {
		return n.mismatch("a mapping of keys to values")
	}
	fields := map[string][]int{}
	for _, field := range reflect.VisibleFields(v.Type()) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
			fields[snakeCase(name)] = field.Index
		}
	}
	seen := map[string]string{}
	for _, child := range n.children {
		name := snakeCase(child.key)
		if fields[name] == nil {
			return child.failf("unknown key; %s", choices(child.key, slices.Collect(maps.Keys(fields))))
		}
		if earlier, ok := seen[name]; ok {
			return child.failf("is already set, as %s", earlier)
		}
		seen[name] = child.key
		if err := child.store(v.FieldByIndex(fields[name])); err != nil {
			return err
		}
	}
	return nil
}

func (n node) storeMap(v reflect.Value) error {
	if n.kind != mapping {
		return n.mismatch("a mapping of keys to values")
	}
	v.Set(reflect.MakeMap(v.Type()))
	for _, child := range n.children {
		value := reflect.New(v.Type().Elem()).Elem()
		if err := child.store(value); err != nil {
			return err
		}
		v.SetMapIndex(reflect.ValueOf(child.key).Convert(v.Type().Key()), value)
	}
	return nil
}

func (n node) storeSlice(v reflect.Value) error {
	if n.kind != list {
		return n.mismatch("a list")
	}
	v.Set(reflect.MakeSlice(v.Type(), len(n.children), len(n.children)))
	for i, item := range n.children {
		if item.kind == null {
			return item.failf("the item is empty")
		}
		if err := item.store(v.Index(i)); err != nil {
			return err
		}
	}
	return nil
}

func (n node) mismatch(want string) error {
	got := map[kind]string{scalar: strconv.Quote(n.text), list: "a list", mapping: "a mapping"}[n.kind]
	return n.failf("must be %s, not %s", want, got)
}

// json keeps the order of keys, since a model follows the order of a schema's properties.
func (n node) json() ([]byte, error) {
	if n.kind == null || n.kind == scalar {
		data, err := jsonx.Marshal(n.value)
		if err != nil {
			return nil, n.mismatch("a value that JSON can hold")
		}
		return data, nil
	}
	members := make([][]byte, len(n.children))
	for i, child := range n.children {
		value, err := child.json()
		if err != nil {
			return nil, err
		}
		if members[i] = value; n.kind == mapping {
			key, _ := jsonx.Marshal(child.key)
			members[i] = slices.Concat(key, []byte(":"), value)
		}
	}
	brackets := []byte("[]")
	if n.kind == mapping {
		brackets = []byte("{}")
	}
	return slices.Concat(brackets[:1], bytes.Join(members, []byte(",")), brackets[1:]), nil
}

var capital = regexp.MustCompile(`[A-Z]`)

func snakeCase(name string) string { return strings.ToLower(capital.ReplaceAllString(name, "_$0")) }
