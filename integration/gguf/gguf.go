// Package gguf writes a model of about 100 KB that a real llama-server loads, and that always gives
// the same answer. Its transformer blocks are all zeros, so each token depends only on the one before.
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
	Template   string   // a Jinja chat template; ChatML if empty
	Embeddings bool     // also serve embeddings
	Slow       bool     // 100 MB of weights, so that a token takes some milliseconds
	Endless    bool     // the reply repeats until max_tokens
}

// shape gives the width of an embedding, which bounds the number of pieces, that of the feed-forward layer, and the number of blocks.
func (m Model) shape() (width, feedWidth, blocks int) {
	if m.Slow {
		return 512, 2048, 6
	}
	return 32, 64, 1
}

// Write writes the model to path.
func (m Model) Write(path string) error {
	if width, _, _ := m.shape(); len(m.Reply) >= width {
		return fmt.Errorf("a reply has at most %d pieces", width-1)
	}
	tokens, kinds := []string{"<unk>", "<s>", "</s>"}, []int32{unknownToken, controlToken, controlToken}
	add := func(kind int32, token string) { tokens, kinds = append(tokens, token), append(kinds, kind) }
	for value := range 256 {
		add(byteToken, fmt.Sprintf("<0x%02X>", value))
	}
	add(normalToken, "▁")
	add(controlToken, "<|im_start|>")
	add(controlToken, "<|im_end|>")
	firstPiece := len(tokens)
	for _, piece := range m.Reply {
		add(normalToken, strings.ReplaceAll(piece, " ", "▁"))
	}

	var f file
	m.describe(&f, tokens, kinds, firstPiece-1)
	m.weigh(&f, len(tokens), firstPiece)
	return os.WriteFile(path, f.bytes(), 0o600)
}

func (m Model) describe(f *file, tokens []string, kinds []int32, end int) {
	width, feedWidth, blocks := m.shape()
	f.key("general.architecture", typeString, "llama")
	f.key("llama.context_length", typeUint32, uint32(32768))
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
// Every other token lights component 0, which calls for the first.
func (m Model) weigh(f *file, vocabulary, firstPiece int) {
	width, feedWidth, blocks := m.shape()
	input, output := make([]float32, width*vocabulary), make([]float32, width*vocabulary)
	for token := range firstPiece {
		input[token*width] = 1
	}
	for i := range m.Reply {
		input[(firstPiece+i)*width+i+1], output[(firstPiece+i)*width+i] = 1, 10
	}
	afterLast := firstPiece - 1
	if m.Endless {
		afterLast = firstPiece
	}
	output[afterLast*width+len(m.Reply)] = 10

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

// tensor needs no padding, since every size here is a multiple of the alignment.
func (f *file) tensor(name string, weights []float32, shape ...int) {
	const float32Tensor = uint32(0)
	f.tensorCount++
	put(&f.table, name+".weight", uint32(len(shape)))
	for _, size := range shape {
		put(&f.table, uint64(size))
	}
	put(&f.table, float32Tensor, uint64(f.data.Len()))
	put(&f.data, weights)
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
