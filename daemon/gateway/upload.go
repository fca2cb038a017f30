package gateway

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"os"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"gaiad/internal/fault"
	"gaiad/internal/jsonscan"
)

const (
	maxUpload   = 512 << 20
	maxInMemory = 2 << 20
	maxModel    = 512
	jsonType    = "application/json"
)

var scannedFields = []string{"model", "model_name", "stream", "name", "keep_alive", "tools", "id_slot", "cache_prompt", "max_tokens"}

// upload is a request's body, kept whole: the model may be named last, and the request may be sent twice.
type upload struct {
	contentType string
	model       string
	stream      bool
	unloads     bool              // it had Ollama's keep_alive of 0 before it was translated
	scanned     *jsonscan.Scanner // nil for a form

	dir    string // for the file
	size   int64
	memory []byte
	file   *os.File // takes over from memory
}

// receive reads the body to its end, which also lets net/http notice when the caller hangs up.
func (u *upload) receive(body io.Reader, length int64, contentType string) error {
	if length > maxUpload {
		return errTooLarge()
	}
	u.memory = make([]byte, 0, min(max(length, 0), maxInMemory))
	boundary := formBoundary(contentType)
	if boundary != "" {
		u.contentType = contentType
		if err := u.fill(u, body); err != nil {
			return err
		}
		return u.readForm(boundary)
	}

	u.contentType = jsonType // whatever it claims to be, since `curl -d` says that it is a form
	u.scanned = jsonscan.New(scannedFields...)
	if err := u.fill(io.MultiWriter(u, u.scanned), transform.NewReader(body, unicode.BOMOverride(transform.Nop))); err != nil {
		return err
	}
	if !u.scanned.Complete() {
		return coded("invalid_json",
			fault.New(http.StatusBadRequest, "the request body is not a JSON object: %s", u.flaw(contentType)).Fix("send one, in UTF-8"))
	}
	u.model, u.stream = u.scanned.Value("model"), u.scanned.IsTrue("stream")
	if len(u.model) > maxModel || (u.model == "" && !slices.Contains([]string{"", "null", `""`}, u.raw("model"))) {
		return errBadModel()
	}
	return nil
}

func (u *upload) flaw(contentType string) string {
	offset, found := u.scanned.Flaw()
	switch {
	case strings.HasPrefix(strings.ToLower(contentType), "multipart/"):
		return "its Content-Type says that it is a form, but gives no boundary"
	case u.size == 0:
		return "it is empty"
	case !found:
		return "it ends before the object does"
	}
	return fmt.Sprintf("it is malformed or nested too deeply at byte %d", offset+1)
}

// decompressed undoes a Content-Encoding, since the port must read the body.
func decompressed(body io.Reader, encoding string) (io.Reader, error) {
	switch strings.ToLower(encoding) {
	case "", "identity":
		return body, nil
	case "gzip":
		unpacked, err := gzip.NewReader(body)
		return unpacked, readFault(err)
	}
	return nil, fault.New(http.StatusUnsupportedMediaType, "cannot read a body with the Content-Encoding %.40q", encoding).
		Fix("send it uncompressed, or as gzip")
}

func formBoundary(contentType string) string {
	if contentType == jsonType {
		return ""
	}
	kind, parameters, _ := mime.ParseMediaType(contentType)
	if !strings.HasPrefix(kind, "multipart/") {
		return ""
	}
	return parameters["boundary"]
}

func (u *upload) fill(to io.Writer, body io.Reader) error {
	buffer := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	_, err := io.CopyBuffer(to, body, buffer[:])
	return readFault(err)
}

// readFault words a failure to read the caller's body. It passes nil, and an error that has been worded already.
func readFault(err error) error {
	switch _, known := errors.AsType[*fault.Error](err); {
	case err == nil || known:
		return err
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fault.New(http.StatusRequestTimeout, "the request body stopped arriving for %s", callerPatience)
	}
	return fault.New(http.StatusBadRequest, "cannot read the request body: %w", err)
}

func errTooLarge() error {
	return fault.New(http.StatusRequestEntityTooLarge, "the request body is over the limit of %d MiB", maxUpload>>20).Fix("send less")
}

func (u *upload) Write(piece []byte) (int, error) {
	u.size += int64(len(piece))
	switch {
	case u.size > maxUpload:
		return 0, errTooLarge()
	case u.size <= maxInMemory:
		u.memory = append(u.memory, piece...)
	default:
		if err := u.spill(piece); err != nil {
			return 0, fault.New(http.StatusInsufficientStorage, "cannot hold the request body on disk: %w", err).Fix("free some space in %s", u.dir)
		}
	}
	return len(piece), nil
}

func (u *upload) spill(piece []byte) (err error) {
	if u.file == nil {
		u.file, err = createSpool(u.dir)
		if err != nil {
			return err
		}
		piece, u.memory = append(u.memory, piece...), nil
	}
	_, err = u.file.Write(piece)
	return err
}

func (u *upload) readForm(boundary string) error {
	for form := multipart.NewReader(u.reader(), boundary); u.model == ""; {
		part, err := form.NextRawPart()
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil && part.FormName() == "model" {
			var name []byte
			name, err = io.ReadAll(io.LimitReader(part, maxModel+1))
			u.model = string(name)
		}
		if err != nil {
			return fault.New(http.StatusBadRequest, "the request body is not a valid multipart form")
		}
	}
	if len(u.model) > maxModel {
		return errBadModel()
	}
	return nil
}

func errBadModel() error {
	return &refusal{param: "model", cause: fault.New(http.StatusBadRequest, `"model" must be a model's name, of 1 to %d bytes`, maxModel).
		Fix("see GET /v1/models")}
}

// reader reads the body from its start.
func (u *upload) reader() *io.SectionReader {
	if u.file != nil {
		return io.NewSectionReader(u.file, 0, u.size)
	}
	return io.NewSectionReader(bytes.NewReader(u.memory), 0, u.size)
}

func (u *upload) whole() ([]byte, error) {
	if u.file == nil {
		return u.memory, nil
	}
	body := make([]byte, u.size)
	_, err := io.ReadFull(u.reader(), body)
	return body, err
}

func (u *upload) close() {
	if u.file != nil {
		_ = u.file.Close()
	}
}
