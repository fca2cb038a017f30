package modelfile

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gaiad/internal/testkit"
)

// headerOf is a GGUF file with no tensors. A number among the keys is a uint32 value of the architecture's key before it.
func headerOf(architecture string, pairs ...any) string {
	order := binary.LittleEndian
	text := func(to []byte, text string) []byte { return append(order.AppendUint64(to, uint64(len(text))), text...) }
	file := order.AppendUint64(order.AppendUint64([]byte("GGUF\x03\x00\x00\x00"), 0), uint64(1+len(pairs)/2))
	file = text(order.AppendUint32(text(file, "general.architecture"), typeString), architecture)
	for i := 0; i < len(pairs); i += 2 {
		file = order.AppendUint32(order.AppendUint32(text(file, fmt.Sprint(architecture, ".", pairs[i])), 4), uint32(pairs[i+1].(int)))
	}
	return string(file)
}

func summary(t *testing.T, path string) string {
	found, err := Find(t.Context(), path)
	testkit.Check(t, err)
	var lines []string
	for _, model := range found.Models {
		words := []string{model.Name, model.Job}
		for _, file := range model.Files() {
			words = append(words, filepath.Base(file))
		}
		lines = append(lines, strings.Join(words, " "))
	}
	for _, skipped := range found.Skipped {
		lines = append(lines, fmt.Sprint(filepath.Base(skipped.Path), " ", skipped.Why))
	}
	return strings.Join(lines, "; ")
}

func TestFindTakesWhatPeopleHave(t *testing.T) {
	llama, qwen, clip := headerOf("llama"), headerOf("qwen3"), headerOf("clip")
	blob := strings.Repeat("a", 64)
	manifest := `{"layers":[{"mediaType":"application/vnd.ollama.image.model","digest":"sha256:` + blob + `"}]}`
	for _, c := range []struct {
		what, path string
		files      map[string]string
		want       string
	}{
		{"parts, from any one", "a-00002-of-00002.gguf", map[string]string{"a-00001-of-00002.gguf": llama, "a-00002-of-00002.gguf": llama},
			"a chat a-00001-of-00002.gguf a-00002-of-00002.gguf"},
		{"a missing part", "", map[string]string{"a-00001-of-00002.gguf": llama}, "a-00001-of-00002.gguf lacks its part a-00002-of-00002.gguf"},
		{"one projector for two quantizations", "", map[string]string{"a-Q4_0.gguf": llama, "a-Q8_0.GGUF": llama, "mmproj-F16.gguf": clip},
			"a-Q4_0 chat a-Q4_0.gguf mmproj-F16.gguf; a-Q8_0 chat a-Q8_0.GGUF mmproj-F16.gguf"},
		{"a projector that may be either's", "", map[string]string{"a.gguf": llama, "b.gguf": qwen, "mmproj.gguf": clip}, "a chat a.gguf; b chat b.gguf"},
		{"a projector that names its model", "b-Q4_K_M.gguf", map[string]string{"a.gguf": llama, "b-Q4_K_M.gguf": qwen, "mmproj-b-f16.gguf": clip},
			"b-Q4_K_M chat b-Q4_K_M.gguf mmproj-b-f16.gguf"},
		{"another model's projector", "", map[string]string{"a.gguf": llama, "mmproj-b.gguf": clip}, "a chat a.gguf"},
		{"a draft", "", map[string]string{"a-Q4_0.gguf": llama, "mtp-a.gguf": qwen}, "a-Q4_0 chat a-Q4_0.gguf mtp-a.gguf"},
		{"a draft alone", "", map[string]string{"a-draft.gguf": llama}, "a-draft chat a-draft.gguf"},
		{"kinds", "", map[string]string{
			"a.gguf": headerOf("qwen3", "pooling_type", 3), "b.gguf": headerOf("bert", "attention.causal", 0), "c.gguf": headerOf("qwen3", "pooling_type", 4),
		}, "a embeddings a.gguf; b embeddings b.gguf; c reranking c.gguf"},
		{"litter", "", map[string]string{"x/._a.gguf": "mac", "x/a.gguf.part": llama, "x/b.gguf": "<html>"}, "b.gguf is not a GGUF file"},
		{"Ollama's names", "", map[string]string{
			"models/blobs/sha256-" + blob: llama, "models/manifests/hf.co/me/a/Q4": manifest,
			"models/manifests/registry.ollama.ai/library/a/3b": manifest, "models/manifests/registry.ollama.ai/library/a/latest": manifest,
			"models/manifests/registry.ollama.ai/library/a/cloud": `{"layers":[]}`,
		}, strings.ReplaceAll("hf.co/me/a:Q4 X; a:3b X; a X; cloud names no GGUF file on this machine", "X", "chat sha256-"+blob)},
	} {
		folder := t.TempDir()
		for name, content := range c.files {
			testkit.WriteFile(t, filepath.Join(folder, name), content)
		}
		testkit.Equal(t, c.what, summary(t, filepath.Join(folder, c.path)), c.want)
	}
}

func TestFindFollowsLinksOnce(t *testing.T) {
	folder := t.TempDir()
	testkit.WriteFile(t, filepath.Join(folder, "a.gguf"), headerOf("llama"))
	if err := os.Symlink(folder, filepath.Join(folder, "loop")); err != nil {
		t.Skip("this user cannot make links:", err)
	}
	testkit.Equal(t, "the models", summary(t, folder), "a chat a.gguf")
}
