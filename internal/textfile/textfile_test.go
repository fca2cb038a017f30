package textfile

import (
	"errors"
	"path/filepath"
	"testing"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"gaiad/internal/testkit"
)

type sample struct {
	Name  string `json:"name"  toml:"name"`
	Count int    `json:"count" toml:"count"`
}

func readTOML(path string, value any) error {
	text, err := Read(path)
	if err != nil {
		return err
	}
	return ParseTOML(path, text, value)
}

func TestFilesAreReadAsNotepadSavesThem(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	for _, saved := range []encoding.Encoding{
		unicode.UTF8, unicode.UTF8BOM, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
		unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
	} {
		for text, read := range map[string]func(string, any) error{"{\r\n\"name\": \"Zoë 🍵\"\r\n}": ReadJSON, "name = \"Zoë 🍵\"\r\n": readTOML} {
			encoded, err := saved.NewEncoder().String(text)
			testkit.Check(t, err)
			var got sample
			testkit.Check(t, read(testkit.WriteFile(t, path, encoded), &got))
			testkit.Equal(t, "name", got.Name, "Zoë 🍵")
		}
	}
}

func TestErrorsNameThePlace(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	testkit.ErrorContains(t, ReadJSON(testkit.WriteFile(t, path, "{\n  \"name\": ,\n}"), &sample{}), path, "line 2, column 11")
	testkit.ErrorContains(t, ReadJSON(testkit.WriteFile(t, path, `{"count": "3"}`), &sample{}), `"count" must be a whole number`)
	testkit.ErrorContains(t, readTOML(testkit.WriteFile(t, path, "\n\nname = Zo\xeb"), &sample{}), "line 3", "save the file as UTF-8")
	testkit.ErrorContains(t, readTOML(testkit.WriteFile(t, path, "\ncount = x"), &sample{}), "line 2")
	testkit.ErrorContains(t, readTOML(testkit.WriteFile(t, path, `count = "3"`), &sample{}), `column 9, key "count"`, "must be a whole number")
	testkit.ErrorContains(t, ReadJSON(testkit.WriteFile(t, path, "\r\n"), &sample{}), "the file is empty")
	testkit.ErrorContains(t, ReadJSON(filepath.Dir(path), &sample{}), "not a regular file")
}

func TestDecodeNeverGuessesOrRefuses(t *testing.T) {
	for raw, want := range map[string]string{".\x00./a\x00": ".\x00./a\x00", "Zo\xeb": "Zo\uFFFD", "\xff\xfeh\x00i\x00": "hi", "\xef\xbb\xbfhi": "hi"} {
		testkit.Equal(t, raw, string(Decode([]byte(raw))), want)
	}
}

func FuzzText(f *testing.F) {
	for _, seed := range []string{`{"name": "a", "count": 1}`, "\xff\xfe{\x00}\x00", "\xef\xbb\xbfname = 'a'", "\x00{\xd8"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		text, err := ToUTF8("file", raw)
		if !utf8.Valid(text) {
			t.Errorf("%q is not UTF-8", text)
		}
		for _, err := range []error{err, ParseJSON("file", text, &sample{}), ParseTOML("file", text, &sample{})} {
			if _, named := errors.AsType[*SyntaxError](err); err != nil && !named {
				t.Errorf("%v does not name the file", err)
			}
		}
	})
}
