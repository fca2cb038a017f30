package settings

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"gaiad/internal/plain"
	"gaiad/internal/version"
)

const (
	maxText  = 2048
	maxItems = 256
)

// field is one setting: a string, bool, int or []string field that has a help tag. Its other tags are:
//
//	default   the value when unset, as it would be typed
//	min, max  the range of an int
//	choices   the allowed strings, separated by spaces
//	form      the entry of forms that a string, or each in a list, must fit
type field struct{ reflect.StructField }

// forms return the usual spelling of a text, or an error that follows the setting's name.
var forms = map[string]func(string) (string, error){
	"url": NormalizeURL, "origin": normalizeOrigin, "host": normalizeHost,
	"address": normalizeAddress, "path": checkPath, "version": checkVersion,
}

func fieldsOf(shape reflect.Type) (fields []field) {
	for _, candidate := range reflect.VisibleFields(shape) {
		if candidate.Tag.Get("help") != "" {
			fields = append(fields, field{candidate})
		}
	}
	return fields
}

func (f field) key() string { return cmp.Or(f.Tag.Get("toml"), f.Tag.Get("json")) }

func (f field) in(file any) any {
	return untyped(reflect.ValueOf(file).FieldByIndex(f.Index).Interface())
}

// untyped makes a plain string of one such as a ServerMode.
func untyped(value any) any {
	if text := reflect.ValueOf(value); text.Kind() == reflect.String {
		return text.String()
	}
	return value
}

func withDefaults[T any]() (file T) {
	for _, f := range fieldsOf(reflect.TypeFor[T]()) {
		if text, found := f.Tag.Lookup("default"); found {
			value, err := f.parse(text)
			if err != nil {
				panic(err) // a mistyped tag
			}
			reflect.ValueOf(&file).Elem().FieldByIndex(f.Index).Set(reflect.ValueOf(value))
		}
	}
	return file
}

func checkAll(path string, file any) error {
	for _, f := range fieldsOf(reflect.TypeOf(file)) {
		if _, err := f.check(f.in(file)); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	return nil
}

// parse reads a value as a person types it. A list is JSON, or separated by commas.
func (f field) parse(text string) (any, error) {
	switch f.Type.Kind() {
	case reflect.Int:
		number, err := strconv.Atoi(text)
		if err != nil {
			return nil, f.mustBe("a whole number", text)
		}
		return number, nil
	case reflect.Bool:
		word := strings.ToLower(text)
		on := slices.Contains([]string{"true", "yes", "on", "1"}, word)
		if !on && !slices.Contains([]string{"false", "no", "off", "0"}, word) {
			return nil, f.mustBe("true or false", text)
		}
		return on, nil
	case reflect.Slice:
		items := strings.FieldsFunc(text, func(char rune) bool { return char == ',' || unicode.IsSpace(char) })
		if strings.HasPrefix(text, "[") && json.Unmarshal([]byte(text), &items) != nil {
			return nil, f.mustBe("a list such as a,b", text)
		}
		return items, nil
	}
	return text, nil
}

// check returns value in its usual spelling, if the setting may have it.
func (f field) check(value any) (any, error) {
	value = untyped(value)
	if reflect.TypeOf(value) != reflect.TypeOf(untyped(reflect.Zero(f.Type).Interface())) {
		return nil, fmt.Errorf("%s must be of type %s, found %T", f.key(), f.Type, value)
	}
	switch value := value.(type) {
	case int:
		least, _ := strconv.Atoi(f.Tag.Get("min"))
		most, err := strconv.Atoi(f.Tag.Get("max"))
		if err == nil && (value < least || value > most) {
			return nil, fmt.Errorf("%s must be from %d to %d, found %d", f.key(), least, most, value)
		}
	case string:
		return f.checkText(value)
	case []string:
		if len(value) > maxItems {
			return nil, fmt.Errorf("%s may have at most %d entries", f.key(), maxItems)
		}
		items := make([]string, len(value))
		for i, item := range value {
			var err error
			items[i], err = f.checkText(item)
			if err != nil {
				return nil, err
			}
		}
		return items, nil
	}
	return value, nil
}

func (f field) checkText(text string) (string, error) {
	if len(text) > maxText || !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) {
		return "", fmt.Errorf("%s must be one line of text, of at most %d bytes", f.key(), maxText)
	}
	if choices := strings.Fields(f.Tag.Get("choices")); len(choices) > 0 && !slices.Contains(choices, text) {
		return "", f.mustBe(strings.Join(choices, " or "), text)
	}
	form, found := forms[f.Tag.Get("form")]
	if !found {
		return text, nil
	}
	text, err := form(text)
	if err != nil {
		return "", fmt.Errorf("%s %w", f.key(), err)
	}
	return text, nil
}

func (f field) mustBe(wanted, found string) error {
	return fmt.Errorf("%s must be %s, found %q", f.key(), wanted, plain.Cut(found, 80))
}

// NormalizeURL writes a server's address as GAIA does, which compares it letter for letter.
// Its errors follow the name of the setting, and do not repeat a value that may hold a password.
func NormalizeURL(raw string) (string, error) {
	raw = strings.TrimRight(strings.TrimSpace(raw), "/")
	parsed, err := url.Parse(raw)
	if err != nil || (parsed.Scheme != "http" && parsed.Scheme != "https") || parsed.Hostname() == "" {
		return "", errors.New("must be an http or https URL, such as http://localhost:13305/api/v1")
	}
	if parsed.User != nil || strings.ContainsAny(raw, "?#") {
		return "", errors.New("must not have a user name, password, query or fragment")
	}
	if port, _ := strconv.Atoi(cmp.Or(parsed.Port(), "80")); port < 1 || port > 65535 {
		return "", errors.New("must have a port from 1 to 65535")
	}
	if parsed.Path == "" {
		raw += "/api/v1"
	}
	for _, route := range []string{"/chat/completions", "/completions", "/models"} { // pasted from a server's own page
		if strings.HasSuffix(parsed.Path, "/v1"+route) {
			return strings.TrimSuffix(raw, route), nil
		}
	}
	return raw, nil
}

// normalizeOrigin writes an origin as a browser sends it.
func normalizeOrigin(raw string) (string, error) {
	origin := strings.ToLower(strings.TrimSuffix(raw, "/"))
	if origin == "null" || strings.HasSuffix(origin, "-extension://*") { // Firefox gives each install of an extension its own id
		return origin, nil
	}
	parsed, err := url.Parse(origin)
	if err != nil || parsed.Hostname() == "" || parsed.Scheme+"://"+parsed.Host != origin || strings.Contains(origin, "*") {
		return "", errors.New("must list origins such as https://chat.example.com:8443, with no path or wildcard")
	}
	return strings.TrimSuffix(origin, map[string]string{"http": ":80", "https": ":443"}[parsed.Scheme]), nil
}

var hostName = regexp.MustCompile(`^[a-z0-9_-]+(\.[a-z0-9_-]+)*$`)

func normalizeHost(raw string) (string, error) {
	host := strings.ToLower(strings.TrimSuffix(raw, "."))
	if !hostName.MatchString(host) {
		return "", fmt.Errorf("must list names such as desktop.local, with no port or wildcard, found %q", plain.Cut(raw, 80))
	}
	return host, nil
}

// normalizeAddress makes nothing of the address that gaiad listens on in any case.
func normalizeAddress(raw string) (string, error) {
	if raw == "" || raw == "127.0.0.1" || raw == "localhost" {
		return "", nil
	}
	address, err := netip.ParseAddr(strings.Trim(raw, "[]"))
	if err != nil {
		return "", fmt.Errorf("must be an IP address such as 172.17.0.1 or 0.0.0.0, found %q", plain.Cut(raw, 80))
	}
	return address.Unmap().String(), nil
}

func checkPath(path string) (string, error) {
	if path != "" && !filepath.IsAbs(path) {
		return "", fmt.Errorf("must be an absolute path, found %q", plain.Cut(path, 80))
	}
	return path, nil
}

func checkVersion(text string) (string, error) {
	if text != "" && !version.Valid(text) {
		return "", fmt.Errorf("must be a version such as 0.25.4, found %q", plain.Cut(text, 80))
	}
	return strings.TrimPrefix(text, "v"), nil
}
