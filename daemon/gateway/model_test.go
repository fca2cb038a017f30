package gateway

import (
	"io"
	"strings"
	"testing"

	"gaiad/internal/testkit"
)

func TestRenamingAnUploadChangesOnlyItsModel(t *testing.T) {
	long := strings.Repeat("<", 2*maxInMemory)
	part := func(name, value string) string {
		return "--b\r\nContent-Disposition: form-data; name=\"" + name + "\"\r\n\r\n" + value + "\r\n"
	}
	for name, c := range map[string]struct{ contentType, body string }{
		"JSON":      {jsonType, `{"input":"x","model":"ALIAS","seed":12345678901234567890}` + "\n"},
		"long JSON": {jsonType, `{"input":"` + long + `","model":"ALIAS"}` + "\n"},
		"a form":    {"multipart/form-data; boundary=b", part("file", long) + part("model", "ALIAS") + "--b--\r\n"},
	} {
		t.Run(name, func(t *testing.T) {
			u := upload{dir: t.TempDir()}
			defer u.close()
			testkit.Check(t, u.receive(strings.NewReader(c.body), -1, c.contentType))
			testkit.Check(t, u.setModel("tiny"))
			body, err := io.ReadAll(u.reader())
			testkit.Check(t, err)
			testkit.Equal(t, "it is as it was, but for the model", string(body) == strings.Replace(c.body, "ALIAS", "tiny", 1), true)
		})
	}
}
