package gateway

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"gaiad/daemon/models"
	"gaiad/internal/proc"
)

// ollamaVersion is the release whose API gaiad serves. Clients turn features on by it.
const ollamaVersion = "0.16.1"

// ollamaModel is an entry of /api/tags or /api/ps.
type ollamaModel struct {
	Name       string        `json:"name"`
	Model      string        `json:"model"`
	ModifiedAt time.Time     `json:"modified_at"`
	Size       int64         `json:"size"`
	Digest     string        `json:"digest"`
	Details    ollamaDetails `json:"details"`
	Context    int           `json:"context_length,omitempty"`

	// These are of a loaded model, whose Size is the memory that it takes.
	SizeOnGPU int64     `json:"size_vram,omitempty"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`
}

type ollamaDetails struct {
	Format   string   `json:"format"`
	Family   string   `json:"family"`
	Families []string `json:"families"`
}

func (e entry) family() string { return cmp.Or(e.Recipe, "model") }

func (e entry) details() ollamaDetails {
	details := ollamaDetails{Family: e.family(), Families: []string{e.family()}}
	if e.Recipe == "llamacpp" {
		details.Format = "gguf"
	}
	return details
}

func ollamaList(entries []entry, describe func(entry) ollamaModel) map[string][]ollamaModel {
	listed := []ollamaModel{}
	for _, e := range entries {
		listed = append(listed, describe(e))
	}
	return map[string][]ollamaModel{"models": listed}
}

func (x *exchange) describeStored(e entry) ollamaModel {
	name := e.ID
	if !strings.Contains(name, ":") {
		name += latestTag
	}
	var created int64
	_ = json.Unmarshal(e.fields["created"], &created)
	return ollamaModel{
		Name: name, Model: name, ModifiedAt: time.Unix(min(max(created, 0), math.MaxUint32), 0).UTC(), Size: e.Bytes(),
		Details: e.details(), Context: e.context, Digest: digestOf(cmp.Or(e.Checkpoint, e.ID)),
	}
}

// digestOf serves clients that only tell models apart by it.
func digestOf(name string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(name))) }

// forever is far enough ahead for Ollama's command to print that word.
const forever = 100 * 365 * 24 * time.Hour

func (x *exchange) describeLoaded(e entry) ollamaModel {
	model := x.describeStored(e)
	model.ExpiresAt = time.Now().Add(forever)
	if server, err := x.gateway.Models.Locate(); err == nil && !server.External {
		resident, _ := proc.Process{PID: e.resident.PID}.Memory() // which lacks what a GPU holds
		model.Size = max(model.Size, resident)
		model.ExpiresAt = cmp.Or(x.gateway.Models.Expiry(e.ID), model.ExpiresAt)
	}
	if e.resident.Device != "cpu" && e.resident.Options.Backend != "cpu" {
		model.SizeOnGPU = model.Size
	}
	return model
}

// show describes a model to editors, which size their prompts by it.
func (x *exchange) show(entries []entry, prefs models.Prefs) error {
	model, listed := findEntry(entries, x.upload.model)
	if !listed && prefs.Default != "" {
		model, listed = findEntry(entries, prefs.Default)
	}
	if !listed {
		return errNoSuchModel(x.upload.model)
	}
	var shown struct {
		Details      ollamaDetails              `json:"details"`
		Capabilities []string                   `json:"capabilities"`
		Info         map[string]json.RawMessage `json:"model_info"`
		Parameters   string                     `json:"parameters"`
		Template     string                     `json:"template"`
	}
	shown.Details, shown.Capabilities = model.details(), model.capabilities()
	shown.Info = map[string]json.RawMessage{"general.architecture": jsonLine(model.family())}
	if model.context > 0 {
		shown.Info[model.family()+".context_length"], shown.Parameters = jsonLine(model.context), fmt.Sprint("num_ctx ", model.context)
	}
	return x.sendJSON(shown)
}

func (e entry) capabilities() []string {
	if !e.Chats() {
		return []string{"embedding"}
	}
	able := []string{"completion"}
	// llama-server lets any model call tools, and a server that gives no labels must be asked to find out.
	if e.Recipe == "llamacpp" || e.Recipe == "" || slices.Contains(e.Labels, "tool-calling") {
		able = append(able, "tools")
	}
	if slices.Contains(e.Labels, "vision") {
		able = append(able, "vision")
	}
	if slices.Contains(e.Labels, "reasoning") {
		able = append(able, "thinking")
	}
	return able
}
