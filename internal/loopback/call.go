package loopback

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"
)

// Expect200 makes a call without a body, within limit, and requires status 200. token may be empty.
func Expect200(ctx context.Context, limit time.Duration, method, url, token string) error {
	_, err := fetch(ctx, limit, method, url, token)
	return err
}

// GetJSON is Expect200 for a GET whose reply it decodes.
func GetJSON(ctx context.Context, limit time.Duration, url, token string, reply any) error {
	body, err := fetch(ctx, limit, http.MethodGet, url, token)
	if err != nil {
		return err
	}
	return json.Unmarshal(body, reply)
}

// Get returns a reply of any status.
func Get(ctx context.Context, limit time.Duration, url, token string) (status int, body []byte, err error) {
	return exchange(ctx, limit, http.MethodGet, url, token)
}

func fetch(ctx context.Context, limit time.Duration, method, url, token string) ([]byte, error) {
	status, body, err := exchange(ctx, limit, method, url, token)
	if err == nil && status != http.StatusOK {
		err = fmt.Errorf("it answered %d %s", status, http.StatusText(status))
	}
	return body, err
}

func exchange(ctx context.Context, limit time.Duration, method, address, token string) (status int, body []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, address, nil)
	if err != nil {
		return 0, nil, err
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := Client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return 0, nil, failure.Err
	}
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(io.LimitReader(response.Body, 64<<10))
	return response.StatusCode, body, err
}
