package gateway

import (
	"net/http"
	"regexp"
	"strings"

	"gaiad/client"
	"gaiad/daemon/models"
	"gaiad/internal/fault"
)

const ollamaPullPath = "/api/pull"

// pullLine is a line of the reply to Ollama's pull.
type pullLine struct {
	Status    string `json:"status"`
	Digest    string `json:"digest,omitempty"` // by which its command tells progress bars apart
	Total     int64  `json:"total,omitempty"`
	Completed int64  `json:"completed,omitempty"`
}

// onHuggingFace is how Ollama's users name a repository there.
var onHuggingFace = regexp.MustCompile(`^(https://)?(hf\.co|huggingface\.co)/`)

// pull downloads a model of the catalog, or one from Hugging Face, which then also answers to the name that it was asked by.
func (x *exchange) pull() error {
	asked := strings.TrimSuffix(x.upload.model, latestTag)
	if asked == "" {
		return errBadModel()
	}
	streams := x.upload.raw("stream") != "false"
	request := client.PullRequest{Model: asked, For: x.caller.Name}
	if !models.Remembers(x.gateway.Paths, asked) {
		request.Model = onHuggingFace.ReplaceAllString(asked, "")
	}
	pulled, err := x.gateway.Models.Pull(x.waiting, request, func(now client.Progress) {
		if streams && now.TotalBytes > 0 {
			line := pullLine{"pulling " + asked, "sha256:" + digestOf(asked), now.TotalBytes, now.DoneBytes}
			_ = x.reply.sendEvents(jsonLine(line)) // a failure ends the request's context
		}
	})
	if fault.Status(err) == http.StatusNotFound {
		return fault.New(http.StatusNotFound, "there is no model %q here: gaiad does not download from Ollama's library", asked).
			Fix("find it with `gaiad models search WORDS`, and pull it as hf.co/OWNER/REPO:VARIANT")
	}
	if err == nil && request.Model != asked {
		_, err = x.gateway.Models.SetAlias(x.waiting, client.ModelAlias{Alias: strings.TrimPrefix(asked, "https://"), Model: pulled.Model})
	}
	if err == nil {
		x.reply.sendWhole(jsonLine(pullLine{Status: "success"}))
	}
	return err
}
