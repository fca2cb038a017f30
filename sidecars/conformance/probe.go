package conformance

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"gaiad/internal/loopback"
)

const (
	callLimit = 20 * time.Second
	maxReply  = 16 << 20
)

// probe is the agent under check.
type probe struct {
	id, baseURL, prefix string
	token               string
	contract            string // the apiVersion that it claims
}

// call is one request. It has the agent's token unless edit takes it away.
type call struct {
	method, path, body string
	edit               func(*http.Request)
}

func get(path string) call { return call{method: http.MethodGet, path: path} }

func post(path, body string) call { return call{method: http.MethodPost, path: path, body: body} }

func (c call) with(edit func(*http.Request)) call {
	c.edit = edit
	return c
}

func (c call) String() string { return c.method + " " + c.path }

func noToken(r *http.Request) { r.Header.Del("Authorization") }

func (p *probe) open(ctx context.Context, c call) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, c.method, p.baseURL+c.path, strings.NewReader(c.body))
	if err != nil {
		return nil, err
	}
	request.Close = true // a refusal may leave the body unread, which would spoil the next check
	request.Header.Set("Authorization", "Bearer "+p.token)
	if c.body != "" {
		request.Header.Set("Content-Type", "application/json")
	}
	if c.edit != nil {
		c.edit(request)
	}
	response, err := loopback.Client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return nil, fmt.Errorf("%s got no answer: %w", c, failure.Err)
	}
	return response, err
}

// fetch requires one of the statuses, and a JSON object as the body.
func (p *probe) fetch(ctx context.Context, c call, statuses ...int) (status int, reply object, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, callLimit, fmt.Errorf("it took over %s", callLimit))
	defer cancel()
	response, err := p.open(ctx, c)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	status = response.StatusCode
	if !slices.Contains(statuses, status) {
		return status, nil, wrongStatus(c, status, statuses...)
	}
	if json.NewDecoder(io.LimitReader(response.Body, maxReply)).Decode(&reply) != nil || reply == nil {
		return status, nil, fmt.Errorf("the body of the %d from %s is not a JSON object", status, c)
	}
	return status, reply, nil
}

func wrongStatus(c call, got int, statuses ...int) error {
	var wanted []string
	for _, status := range statuses {
		wanted = append(wanted, strconv.Itoa(status))
	}
	return fmt.Errorf("%s answered %d, not %s", c, got, strings.Join(wanted, " or "))
}

// refuses requires a status with the error envelope. how says what was wrong with the request.
func (p *probe) refuses(ctx context.Context, how string, c call, status int) error {
	detail := text
	if status == http.StatusUnprocessableEntity {
		detail = array
	}
	_, reply, err := p.fetch(ctx, c, status)
	if err == nil {
		err = reply.has(field{"detail", detail})
	}
	if err != nil {
		return fmt.Errorf("with %s, %w", how, err)
	}
	return nil
}

// object is a JSON object whose values are checked one by one, so that a fault can be named.
type object map[string]json.RawMessage

// kind is a JSON type: its name, and the characters that its values can begin with.
type kind struct{ name, firsts string }

var (
	text          = kind{"a string", `"`}
	number        = kind{"a number", "-0123456789"}
	boolean       = kind{"true or false", "tf"}
	array         = kind{"an array", "["}
	nested        = kind{"an object", "{"}
	anything      = kind{"present", `"-0123456789tfn[{`}
	booleanOrNull = kind{"true, false or null", "tfn"}
)

type field struct {
	name string
	kind kind
}

func (o object) has(fields ...field) error {
	for _, f := range fields {
		if value := o[f.name]; len(value) == 0 {
			return fmt.Errorf("%q is missing", f.name)
		} else if !strings.Contains(f.kind.firsts, string(value[:1])) {
			return fmt.Errorf("%q must be %s", f.name, f.kind.name)
		}
	}
	return nil
}

// valueOf is the zero value for a field that is missing or of another type.
func valueOf[T string | bool | object](o object, name string) (value T) {
	_ = json.Unmarshal(o[name], &value)
	return value
}
