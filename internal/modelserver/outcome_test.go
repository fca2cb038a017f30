package modelserver

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"

	"gaiad/internal/testkit"
)

func TestTheOutcomeOfAReplyIsToldOnce(t *testing.T) {
	const stream, token = "text/event-stream", `data: {"choices":[{"finish_reason":null,"delta":{"content":"error"}}]}` + "\n\n"
	for _, c := range []struct {
		status           int
		kind, body, want string
	}{
		{200, stream, ": ping\n\n" + token + "data: [DONE]\n\n", "[<nil>]"},
		{200, stream, token + `data: {"error":{"message":"too long"}}`, "[too long]"},
		{200, stream, `data: {"error":"gone"}` + "\n\ndata: [DONE]\n\n", "[gone]"},
		{200, stream, token, "[the model server ended its answer before it was complete]"},
		{200, "application/json", `{"choices":[{"message":{"content":"error"}}]}`, "[<nil>]"},
		{200, "application/json", "{\n" + `"error":{"message":"no model"}}`, "[no model]"},
		{500, "text/plain", "", "[Internal Server Error]"},
	} {
		var told []error
		body := io.NopCloser(iotest.OneByteReader(strings.NewReader(c.body)))
		response := &http.Response{StatusCode: c.status, Header: http.Header{"Content-Type": {c.kind}}, Body: body}
		Endpoint{}.WatchOutcome(response, func(failure error) { told = append(told, failure) })
		passed, err := io.ReadAll(response.Body)
		testkit.Check(t, err)
		testkit.Equal(t, "the bytes", string(passed), c.body)
		testkit.Equal(t, c.body, fmt.Sprint(told), c.want)
	}
}
