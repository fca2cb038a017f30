package sink

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
	"time"
	"unicode/utf16"

	"gaiad/internal/clock"
	"gaiad/internal/fault"
	"gaiad/internal/loopback"
	"gaiad/internal/outbound"
	"gaiad/internal/plain"
	"gaiad/internal/secret"
)

const (
	tokenVariable = "GAIA_TELEGRAM_TOKEN"
	urlVariable   = "GAIAD_TELEGRAM_URL"

	maxMessage   = 4096 // counted in UTF-16 units, the stricter reading of Telegram's "characters"
	requestLimit = 30 * time.Second
	maxRetryWait = time.Minute // of waits for one message; a longer one is left to a later attempt
)

var (
	tokenShape = regexp.MustCompile(`^[\w:-]+$`)

	// The token is in the URL, so a redirect is never followed.
	telegramClient = &http.Client{
		Transport:     outbound.OneShot,
		CheckRedirect: loopback.Client.CheckRedirect,
		Timeout:       requestLimit,
	}
)

type telegram struct{ base, token, chat string }

func newTelegram(args map[string]string) (Sink, error) {
	t := telegram{
		base:  strings.TrimRight(cmp.Or(os.Getenv(urlVariable), "https://api.telegram.org"), "/"),
		token: strings.TrimSpace(cmp.Or(args["token"], os.Getenv(tokenVariable))), chat: strings.TrimSpace(args["to"]),
	}
	base, err := url.Parse(t.base)
	switch {
	case t.chat == "":
		return nil, fault.Errorf("the telegram sink needs a chat").Fix("give its id with --to")
	case t.token == "":
		return nil, fault.Errorf("the daemon has no Telegram token").
			Fix("add the schedule with --token-stdin, or set %s and run `gaiad restart`", tokenVariable)
	case !tokenShape.MatchString(t.token):
		return nil, fault.Errorf("the Telegram token has characters that no token has").Fix("copy it again from BotFather")
	case err != nil || base.Host == "" || (base.Scheme != "https" && (base.Scheme != "http" || !loopback.IsHost(base.Host))):
		return nil, fault.Errorf("%s must be an https URL, or an http one on this machine", urlVariable).
			Fix("correct or unset it, then run `gaiad restart`")
	}
	return t, nil
}

func (telegram) Check() error { return nil }

func (t telegram) Deliver(ctx context.Context, message *Message) error {
	var waited time.Duration
	for parts := split(message.Text); message.PartsSent < len(parts); {
		wait, err := t.send(ctx, parts[message.PartsSent])
		message.Wait = wait
		if err == nil {
			message.PartsSent, waited = message.PartsSent+1, 0
			continue
		}
		waited += wait
		if wait > 0 && waited <= maxRetryWait {
			if clock.Sleep(ctx, wait) == nil {
				continue
			}
		}
		return errors.New(plain.Cut(secret.Hide(err.Error(), t.token), 500))
	}
	return nil
}

// send posts one message. With a refusal it returns how long Telegram asked us to wait, if it did.
func (t telegram) send(ctx context.Context, text string) (time.Duration, error) {
	body, _ := json.Marshal(map[string]string{"chat_id": t.chat, "text": text})
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, t.base+"/bot"+t.token+"/sendMessage", bytes.NewReader(body))
	if err != nil {
		return 0, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := telegramClient.Do(request)
	if err != nil {
		return 0, fmt.Errorf("cannot reach Telegram: %w", cmp.Or(errors.Unwrap(err), err)) // without the URL
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		return 0, nil
	}
	var refusal struct {
		Description string `json:"description"`
		Parameters  struct {
			RetryAfter float64 `json:"retry_after"`
		} `json:"parameters"`
	}
	_ = json.NewDecoder(io.LimitReader(response.Body, 64<<10)).Decode(&refusal) // a proxy may answer in HTML
	return clock.Duration(max(refusal.Parameters.RetryAfter, 0)),
		fmt.Errorf("Telegram answered %d: %s", response.StatusCode, cmp.Or(refusal.Description, http.StatusText(response.StatusCode)))
}

// split cuts text into messages, after a line or a word where it can. Telegram refuses a blank one.
func split(text string) (parts []string) {
	for text != "" {
		end := fit(text)
		if end < len(text) {
			for _, gap := range []string{"\n", " "} {
				if i := strings.LastIndex(text[:end], gap); i > end/2 {
					end = i + 1
					break
				}
			}
		}
		if strings.TrimSpace(text[:end]) != "" {
			parts = append(parts, text[:end])
		}
		text = text[end:]
	}
	return parts
}

// fit is the number of bytes of text that one message can hold.
func fit(text string) int {
	units := 0
	for i, char := range text {
		units += utf16.RuneLen(char)
		if units > maxMessage {
			return i
		}
	}
	return len(text)
}
