// Package gguf writes a model of about 100 KB that a real llama-server loads, and that always gives
// the same answer. Its transformer blocks are all zeros, so each token depends only on the one before.
// Random is the opposite: a model whose answer depends on all that it has read.
package gguf

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"slices"
	"strings"
)

const alignment = 32

// The types of values, and of tokens.
const (
	typeUint32, typeInt32, typeFloat32, typeString, typeArray uint32 = 4, 5, 6, 8, 9
	normalToken, unknownToken, controlToken, byteToken        int32  = 1, 2, 3, 6
)

// Model describes what to write.
type Model struct {
	Reply      []string // the answer, token by token; no two may be equal
	Cued       []string // the answer instead, to a prompt that ends with the token cue
	Template   string   // a Jinja chat template; ChatML if empty
	Embeddings bool     // also serve embeddings
	Slow       bool     // 100 MB of weights, so that a token takes some milliseconds
	Endless    bool     // the reply repeats until max_tokens
	Roomy      bool     // for a coding app's prompts: 131,072 tokens of context, and up to three letters a token in place of one
}

const cue = "<|cue|>"

// shape gives the width of an embedding, which bounds the number of pieces, that of the feed-forward layer, and the number of blocks.
func (m Model) shape() (width, feedWidth, blocks int) {
	if m.Slow {
		return 512, 2048, 6
	}
	return 32, 64, 1
}

// Write writes the model to path.
func (m Model) Write(path string) error {
	pieces := m.Reply
	if m.Cued != nil {
		pieces = slices.Concat(m.Reply, []string{cue}, m.Cued)
	}
	if width, _, _ := m.shape(); len(pieces) >= width {
		return fmt.Errorf("a reply has at most %d pieces", width-1)
	}
	tokens, kinds := []string{"<unk>", "<s>", "</s>"}, []int32{unknownToken, controlToken, controlToken}
	add := func(kind int32, token string) { tokens, kinds = append(tokens, token), append(kinds, kind) }
	for value := range 256 {
		add(byteToken, fmt.Sprintf("<0x%02X>", value))
	}
	add(normalToken, "▁")
	if m.Roomy {
		for _, syllable := range syllables() {
			add(normalToken, syllable)
		}
	}
	add(controlToken, "<|im_start|>")
	add(controlToken, "<|im_end|>")
	firstPiece := len(tokens)
	for _, piece := range pieces {
		kind := normalToken
		if piece == cue {
			kind = controlToken
		}
		add(kind, strings.ReplaceAll(piece, " ", "▁"))
	}

	var f file
	m.describe(&f, tokens, kinds, firstPiece-1)
	m.weigh(&f, len(tokens), firstPiece)
	return os.WriteFile(path, f.bytes(), 0o600)
}

// syllables are all runs of two and three small letters and spaces. No piece of a reply may be one.
func syllables() (all []string) {
	letters := strings.Split("▁abcdefghijklmnopqrstuvwxyz", "")
	for _, first := range letters {
		for _, second := range letters {
			all = append(all, first+second)
			for _, third := range letters {
				all = append(all, first+second+third)
			}
		}
	}
	return all
}

func (m Model) describe(f *file, tokens []string, kinds []int32, end int) {
	width, feedWidth, blocks := m.shape()
	context := 32768
	if m.Roomy {
		context = 131072
	}
	f.key("general.architecture", typeString, "llama")
	f.key("llama.context_length", typeUint32, uint32(context))
	f.key("llama.embedding_length", typeUint32, uint32(width))
	f.key("llama.block_count", typeUint32, uint32(blocks))
	f.key("llama.feed_forward_length", typeUint32, uint32(feedWidth))
	f.key("llama.attention.head_count", typeUint32, uint32(2))
	f.key("llama.attention.layer_norm_rms_epsilon", typeFloat32, float32(1e-5))
	f.key("tokenizer.ggml.model", typeString, "llama")
	f.key("tokenizer.ggml.tokens", typeArray, typeString, uint64(len(tokens)), tokens)
	f.key("tokenizer.ggml.token_type", typeArray, typeInt32, uint64(len(kinds)), kinds)
	f.key("tokenizer.ggml.eos_token_id", typeUint32, uint32(end))
	if m.Template != "" {
		f.key("tokenizer.chat_template", typeString, m.Template)
	}
	if m.Embeddings {
		f.key("llama.pooling_type", typeUint32, uint32(1))
	}
}

// weigh chains the reply: piece i lights component i+1, which calls for the next piece, or the end.
// Every other token lights component 0, which calls for the first. The cue begins a second chain, and nothing calls for it.
func (m Model) weigh(f *file, vocabulary, firstPiece int) {
	width, feedWidth, blocks := m.shape()
	input, output := make([]float32, width*vocabulary), make([]float32, width*vocabulary)
	for token := range firstPiece {
		input[token*width] = 1
	}
	pieces := vocabulary - firstPiece
	for i := range pieces {
		input[(firstPiece+i)*width+i+1] = 1
		if i != len(m.Reply) {
			output[(firstPiece+i)*width+i] = 10
		}
	}
	afterLast := firstPiece - 1
	if m.Endless {
		afterLast = firstPiece
	}
	output[afterLast*width+len(m.Reply)], output[afterLast*width+pieces] = 10, 10

	ones := slices.Repeat([]float32{1}, width)
	f.tensor("token_embd", input, width, vocabulary)
	f.tensor("output", output, width, vocabulary)
	f.tensor("output_norm", ones, width)
	for i := range blocks {
		block := fmt.Sprintf("blk.%d.", i)
		f.tensor(block+"attn_norm", ones, width)
		f.tensor(block+"ffn_norm", ones, width)
		for _, name := range []string{"attn_q", "attn_k", "attn_v", "attn_output"} {
			f.tensor(block+name, make([]float32, width*width), width, width)
		}
		f.tensor(block+"ffn_gate", make([]float32, width*feedWidth), width, feedWidth)
		f.tensor(block+"ffn_up", make([]float32, width*feedWidth), width, feedWidth)
		f.tensor(block+"ffn_down", make([]float32, width*feedWidth), feedWidth, width)
	}
}

// file collects the three sections of a GGUF file.
type file struct {
	keys, table, data     bytes.Buffer
	keyCount, tensorCount uint64
}

func (f *file) key(name string, value ...any) {
	f.keyCount++
	put(&f.keys, append([]any{name}, value...)...)
}

func (f *file) tensor(name string, weights []float32, shape ...int) {
	f.named(name+".weight", weights, shape...)
}

func (f *file) named(name string, weights []float32, shape ...int) {
	const float32Tensor = uint32(0)
	f.tensorCount++
	put(&f.table, name, uint32(len(shape)))
	for _, size := range shape {
		put(&f.table, uint64(size))
	}
	put(&f.table, float32Tensor, uint64(f.data.Len()))
	put(&f.data, weights)
	put(&f.data, make([]byte, (alignment-f.data.Len()%alignment)%alignment))
}

func (f *file) bytes() []byte {
	var whole bytes.Buffer
	put(&whole, []byte("GGUF"), uint32(3), f.tensorCount, f.keyCount, f.keys.Bytes(), f.table.Bytes())
	put(&whole, make([]byte, (alignment-whole.Len()%alignment)%alignment), f.data.Bytes())
	return whole.Bytes()
}

func put(to *bytes.Buffer, values ...any) {
	for _, value := range values {
		switch value := value.(type) {
		case string:
			put(to, uint64(len(value)), []byte(value))
		case []string:
			for _, text := range value {
				put(to, text)
			}
		default:
			_ = binary.Write(to, binary.LittleEndian, value)
		}
	}
}
