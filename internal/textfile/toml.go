package textfile

import (
	"bytes"
	"errors"
	"regexp"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// ParseTOML decodes the text of a file into value, ignoring keys that a struct does not have.
func ParseTOML(path string, text []byte, value any) error {
	return placeTOMLFault(path, toml.Unmarshal(text, value))
}

// ParseStrictTOML is ParseTOML for a file in which an unknown key is a mistake.
func ParseStrictTOML(path string, text []byte, value any) error {
	return placeTOMLFault(path, toml.NewDecoder(bytes.NewReader(text)).DisallowUnknownFields().Decode(value))
}

// wrongType finds the Go type in the library's complaint, which means nothing to a person who edits a file.
var wrongType = regexp.MustCompile(`^cannot (?:decode|store) .* \*?(\S+)$`)

func placeTOMLFault(path string, err error) error {
	if err == nil {
		return nil
	}
	fault := &SyntaxError{Path: path, Reason: strings.TrimPrefix(err.Error(), "toml: ")}
	if wanted := wrongType.FindStringSubmatch(fault.Reason); wanted != nil {
		fault.Reason = "the value must be " + describeType(wanted[1])
	}
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		err, fault.Reason, fault.UnknownKey = &unknown.Errors[0], "the key is unknown", true
	}
	if placed, ok := errors.AsType[*toml.DecodeError](err); ok {
		fault.Line, fault.Column = placed.Position()
		fault.Key = strings.Join(placed.Key(), ".")
	}
	return fault
}
