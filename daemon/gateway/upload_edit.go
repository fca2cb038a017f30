package gateway

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"mime/multipart"
	"strings"
)

// maxRaw is as much of a field as raw reads.
const maxRaw = 4 << 10

// raw is the start of a top-level field's JSON, or "" if the body lacks it. It is one of scannedFields.
func (u *upload) raw(name string) string {
	if u.scanned == nil {
		return ""
	}
	start, end := u.scanned.Span(name)
	text, _ := io.ReadAll(io.NewSectionReader(u.reader(), start, min(end-start, maxRaw)))
	return string(bytes.TrimSpace(text))
}

// setModel changes the model that the body names, and nothing else.
func (u *upload) setModel(model string) error {
	if u.scanned == nil {
		return u.setFormModel(model)
	}
	return u.set("model", string(bytes.TrimSpace(jsonLine(model))))
}

// set gives one of scannedFields a new value, at a cost in memory that does not grow with the body.
func (u *upload) set(name, value string) error {
	start, end := u.scanned.Span(name)
	if end == 0 {
		var empty bool
		start, empty = u.insideObject()
		end, value = start, `"`+name+`":`+value
		if !empty {
			value += ","
		}
	}
	return u.replace(io.MultiReader(io.NewSectionReader(u.reader(), 0, start),
		strings.NewReader(value), io.NewSectionReader(u.reader(), end, u.size-end)))
}

// insideObject is the offset of the body's first field, or of its closing brace if it is empty.
func (u *upload) insideObject() (offset int64, empty bool) {
	for body := bufio.NewReader(u.reader()); ; offset++ {
		if char, err := body.ReadByte(); err != nil || char == '"' || char == '}' {
			return offset, char == '}'
		}
	}
}

func (u *upload) replace(body io.Reader) error {
	changed := upload{dir: u.dir}
	if err := changed.receive(body, u.size, u.contentType); err != nil {
		changed.close()
		return err
	}
	u.close()
	*u = changed
	return nil
}

func (u *upload) setFormModel(model string) error {
	changed := upload{dir: u.dir, model: model, contentType: u.contentType}
	form := multipart.NewWriter(&changed)
	boundary := formBoundary(u.contentType)
	if form.SetBoundary(boundary) != nil { // so it keeps its own
		changed.contentType = form.FormDataContentType()
	}
	if err := copyForm(form, multipart.NewReader(u.reader(), boundary), model); err != nil {
		changed.close()
		return readFault(err)
	}
	u.close()
	*u = changed
	return nil
}

func copyForm(to *multipart.Writer, from *multipart.Reader, model string) error {
	for {
		part, err := from.NextRawPart()
		if errors.Is(err, io.EOF) {
			return errors.Join(to.WriteField("model", model), to.Close())
		}
		if err != nil {
			return err
		}
		if part.FormName() == "model" {
			continue
		}
		copied, err := to.CreatePart(part.Header)
		if err == nil {
			_, err = io.Copy(copied, part)
		}
		if err != nil {
			return err
		}
	}
}
