package modelfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gaiad/internal/safefile"
)

// Model is the files that make up one model.
type Model struct {
	Name      string
	Parts     []string // its weights, in order
	Projector string   // for images, if it has one
	Draft     string   // a small model that guesses ahead for it, if it has one
	Job       string   // as Lemonade labels it: chat, embeddings or reranking
	Context   int      // in tokens, as it was trained
	Tagged    bool     // its owner gave it this name, and may have given the same files another
	Note      string   // what it lacks here

	family string // equal for the quantizations of one model
}

// Files lists all of them.
func (m Model) Files() []string {
	return slices.DeleteFunc(slices.Concat(m.Parts, []string{m.Projector, m.Draft}), func(path string) bool { return path == "" })
}

// Bytes is the size of its files.
func (m Model) Bytes() (total int64) {
	for _, path := range m.Files() {
		total += safefile.Size(path)
	}
	return total
}

// DraftKind is mtp or dflash, which Lemonade must be told, or else draft.
func (m Model) DraftKind() string {
	kind, _, _ := strings.Cut(strings.ToLower(nameOf(m.Draft)), "-")
	if kind == "mtp" || kind == "dflash" {
		return kind
	}
	return "draft"
}

var errProjector = errors.New("is an image projector, and no model")

// notModels are the other values of general.type.
var notModels = map[string]string{"adapter": "an adapter", "imatrix": "an importance matrix"}

// The values of pooling_type: the first three make one vector of a text, and the last a score.
const firstPooling, rankPooling = 1, 4

// open describes the model of which path is a part. One that is too new is left for llama-server to judge.
func open(path, name string) (Model, error) {
	model := Model{Name: name, Parts: Parts(path), Job: "chat"}
	for _, part := range model.Parts {
		if _, err := os.Stat(part); err != nil && part != path {
			return model, fmt.Errorf("lacks its part %s", filepath.Base(part))
		}
	}
	header, err := Peek(model.Parts[0])
	if unreadable, is := errors.AsType[*fs.PathError](err); is {
		return model, fmt.Errorf("cannot be read: %w", unreadable.Err)
	}
	context, _ := header.Own("context_length")
	width, _ := header.Own("embedding_length")
	pooling, _ := header.Own("pooling_type")
	causal, saysCausal := header.Own("attention.causal")
	_, holdsVision := header.Own("vision.block_count")
	model.Context, model.family = int(min(context, 1<<30)), fmt.Sprint(header.Architecture, width, context)
	encodes := pooling >= firstPooling || (saysCausal && causal == 0)
	switch {
	case err != nil && !errors.Is(err, ErrNewer):
		return model, err
	case header.Architecture == "clip" || header.Type == "projector" || header.Type == "mmproj":
		return model, errProjector
	case notModels[header.Type] != "":
		return model, fmt.Errorf("is %s, and no model", notModels[header.Type])
	case header.Architecture == "gptoss" || holdsVision:
		return model, errors.New("is laid out for Ollama's own engine, and not for llama.cpp")
	case pooling == rankPooling || (encodes && strings.Contains(strings.ToLower(name), "rerank")):
		model.Job = "reranking"
	case encodes:
		model.Job = "embeddings"
	}
	return model, nil
}

// nameOf is a file's name without its extension and the number of its part.
func nameOf(path string) string {
	name := filepath.Base(path)
	if match := splitName.FindStringSubmatch(name); match != nil {
		return match[1]
	}
	if isGGUF(name) {
		return name[:len(name)-len(".gguf")]
	}
	return name
}

func isGGUF(name string) bool { return strings.EqualFold(filepath.Ext(name), ".gguf") }

var (
	draftName = regexp.MustCompile(`(?i)^(mtp|dflash|draft)(-|$)|[-_.]draft([-_.]|$)`)
	// roleOrEncoding are the words of a companion's name that do not say whose it is.
	roleOrEncoding = regexp.MustCompile(`(?i)\b(mmproj|mtp|dflash|draft|model|ud|b?fp?(16|32)|i?q\d\w*)\b`)
	punctuation    = regexp.MustCompile(`[-_. ]`)
)

func stem(name string) string {
	return strings.ToLower(punctuation.ReplaceAllString(roleOrEncoding.ReplaceAllString(name, ""), ""))
}

// companionOf picks the file that is named for a model, or else one that is named for none, if the model has no rival for it.
func companionOf(model Model, files []string, unrivalled bool) (chosen string) {
	for _, file := range files {
		owner := stem(nameOf(file))
		if owner != "" && owner == stem(model.Name) {
			return file
		}
		if owner == "" && unrivalled && chosen == "" {
			chosen = file
		}
	}
	return chosen
}
