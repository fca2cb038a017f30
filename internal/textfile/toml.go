package textfile

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"gaiad/internal/tomledit"
)

// DecodeTOML returns the tables of a file's text, in time proportional to its length.
func DecodeTOML(path string, text []byte) (map[string]any, error) {
	document, err := tomledit.Decode(text)
	if syntax, ok := errors.AsType[*tomledit.SyntaxError](err); ok {
		return nil, &SyntaxError{Path: path, Line: syntax.Line, Column: syntax.Column, Reason: syntax.Reason}
	}
	return document, err
}

// ParseTOML decodes the text of a file into a pointer to a struct, ignoring keys that the struct does not have.
func ParseTOML(path string, text []byte, value any) error { return parseTOML(path, text, value, false) }

// ParseStrictTOML is ParseTOML for a file in which an unknown key is a mistake.
func ParseStrictTOML(path string, text []byte, value any) error {
	return parseTOML(path, text, value, true)
}

// parseTOML fills every field that it can, so that a caller can read the format of a file that it does not understand.
func parseTOML(path string, text []byte, value any, strict bool) error {
	document, err := DecodeTOML(path, text)
	if err != nil {
		return err
	}
	target := reflect.ValueOf(value).Elem()
	fields := map[string]reflect.Value{}
	for _, field := range reflect.VisibleFields(target.Type()) {
		if name, _, _ := strings.Cut(field.Tag.Get("toml"), ","); name != "" {
			fields[name] = target.FieldByIndex(field.Index)
		}
	}
	var faults []SyntaxError
	for _, key := range slices.Sorted(maps.Keys(document)) {
		field, known := fields[strings.ToLower(key)]
		if known && !assign(field, document[key]) {
			faults = append(faults, SyntaxError{Key: key, Reason: "the value must be " + describeTOMLType(field.Type())})
		} else if !known && strict {
			faults = append(faults, SyntaxError{Key: key, Reason: "the key is unknown", UnknownKey: true})
		}
	}
	if len(faults) == 0 {
		return nil
	}
	first := faults[0]
	first.Path = path
	first.Line, first.Column = tomledit.Locate(text, first.Key)
	return &first
}

// assign stores a decoded value, and reports whether it has the target's type.
func assign(target reflect.Value, value any) bool {
	switch target.Kind() {
	case reflect.Pointer:
		target.Set(reflect.New(target.Type().Elem()))
		return assign(target.Elem(), value)
	case reflect.Slice:
		items, fits := value.([]any)
		target.Set(reflect.MakeSlice(target.Type(), len(items), len(items)))
		for i, item := range items {
			fits = assign(target.Index(i), item) && fits
		}
		return fits
	case reflect.Map:
		table, fits := value.(map[string]any)
		target.Set(reflect.MakeMapWithSize(target.Type(), len(table)))
		for key, item := range table {
			element := reflect.New(target.Type().Elem()).Elem()
			fits = assign(element, item) && fits
			target.SetMapIndex(reflect.ValueOf(key), element)
		}
		return fits
	}
	scalar := reflect.ValueOf(value)
	fits := scalar.Type() == target.Type() || (scalar.CanInt() && (target.CanInt() || target.CanFloat()))
	if fits {
		target.Set(scalar.Convert(target.Type()))
	}
	return fits
}

func describeTOMLType(goType reflect.Type) string {
	switch goType.Kind() {
	case reflect.Pointer:
		return describeTOMLType(goType.Elem())
	case reflect.Slice:
		return fmt.Sprintf("an array in which each item is %s", describeTOMLType(goType.Elem()))
	case reflect.Map:
		return fmt.Sprintf("a table in which each value is %s", describeTOMLType(goType.Elem()))
	}
	return describeType(goType.Kind().String())
}
