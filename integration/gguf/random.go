package gguf

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
)

// Kind is the way in which a model remembers what it has read.
type Kind string

// The kinds, by llama.cpp's names for an architecture of each.
const (
	Dense         Kind = "llama"  // every layer sees every token
	SlidingWindow Kind = "gemma4" // half of the layers see only the last 512
	Hybrid        Kind = "qwen35" // half of the layers keep only a summary, and so cannot go back
)

// Kinds lists them.
var Kinds = []Kind{Dense, SlidingWindow, Hybrid}

// Random is a model with random weights. It answers in small letters that depend on the whole prompt, so a wrong cache shows.
// A character of a prompt is one token.
type Random struct {
	Kind Kind
	Seed uint64
}

const (
	randomWidth, randomBlocks = 32, 2
	typeBool                  = uint32(7)
)

// Write writes the model to path.
func (m Random) Write(path string) error {
	tokens, kinds := []string{"<unk>", "<s>", "</s>"}, []int32{unknownToken, controlToken, controlToken}
	for value := range 256 {
		tokens, kinds = append(tokens, fmt.Sprintf("<0x%02X>", value)), append(kinds, byteToken)
	}
	tokens, kinds = append(tokens, "<|im_start|>", "<|im_end|>", "▁"), append(kinds, controlToken, controlToken, normalToken)
	var f file
	m.describe(&f)
	f.key("tokenizer.chat_template", typeString, toolTemplate)
	f.key("tokenizer.ggml.model", typeString, "llama")
	f.key("tokenizer.ggml.tokens", typeArray, typeString, uint64(len(tokens)), tokens)
	f.key("tokenizer.ggml.token_type", typeArray, typeInt32, uint64(len(kinds)), kinds)
	f.key("tokenizer.ggml.eos_token_id", typeUint32, uint32(slices.Index(tokens, "<|im_end|>")))
	f.key("tokenizer.ggml.add_space_prefix", typeBool, false)
	m.weigh(&f, len(tokens), slices.Index(tokens, "<0x61>"))
	return os.WriteFile(path, f.bytes(), 0o600)
}

func (m Random) describe(f *file) {
	key := func(name string, value ...any) { f.key(string(m.Kind)+"."+name, value...) }
	numbers := func(value uint32, names ...string) {
		for _, name := range names {
			key(name, typeUint32, value)
		}
	}
	f.key("general.architecture", typeString, string(m.Kind))
	numbers(65536, "context_length")
	numbers(randomBlocks, "block_count")
	numbers(randomWidth, "embedding_length", "feed_forward_length")
	numbers(randomWidth, "attention.key_length", "attention.value_length", "rope.dimension_count")
	numbers(1, "attention.head_count", "attention.head_count_kv")
	key("attention.layer_norm_rms_epsilon", typeFloat32, float32(1e-5))
	key("rope.freq_base", typeFloat32, float32(1e6))
	if m.Kind == SlidingWindow {
		key("final_logit_softcapping", typeFloat32, float32(1e5)) // which would make all letters as likely
		numbers(512, "attention.sliding_window")
		numbers(randomWidth, "attention.key_length_swa", "attention.value_length_swa", "rope.dimension_count_swa")
		numbers(0, "embedding_length_per_layer_input", "attention.shared_kv_layers")
		key("attention.sliding_window_pattern", typeArray, typeBool, uint64(randomBlocks), []bool{true, false})
	}
	if m.Kind == Hybrid {
		numbers(4, "ssm.conv_kernel")
		numbers(randomWidth, "ssm.inner_size", "ssm.state_size")
		numbers(1, "ssm.time_step_rank", "ssm.group_count")
		numbers(2, "full_attention_interval")
		key("rope.dimension_sections", typeArray, typeInt32, uint64(4), []int32{6, 5, 5, 0})
	}
}

// weigh keeps component 0 for a constant that calls for the 26 tokens from firstLetter.
func (m Random) weigh(f *file, vocabulary, firstLetter int) {
	const width = randomWidth
	source := rand.New(rand.NewPCG(m.Seed, 0))
	random := func(count int, spread float64) []float32 {
		weights := make([]float32, count)
		for i := range weights {
			weights[i] = float32(source.NormFloat64() * spread)
		}
		return weights
	}
	constant := func(name string, count int, value float32) {
		f.tensor(name, slices.Repeat([]float32{value}, count), count)
	}
	matrix := func(name string, in, out int) { f.tensor(name, random(in*out, 1/math.Sqrt(float64(in))), in, out) }
	back := func(name string) { // into the residual stream
		f.tensor(name, append(make([]float32, width), random(width*(width-1), 1/math.Sqrt(width))...), width, width)
	}

	input, output := random(width*vocabulary, 0.05), random(width*vocabulary, 0.5) // so the layers outweigh the last token
	for token := range vocabulary {
		input[token*width], output[token*width] = 0.2, 0
		if token >= firstLetter && token < firstLetter+26 {
			output[token*width] = 200
		}
	}
	f.tensor("token_embd", input, width, vocabulary)
	f.tensor("output", output, width, vocabulary)
	constant("output_norm", width, 1)
	if m.Kind == SlidingWindow {
		constant("rope_freqs", width/2, 1)
	}
	for i := range randomBlocks {
		block := fmt.Sprintf("blk.%d.", i)
		f.tensor(block+"attn_norm", append([]float32{0}, slices.Repeat([]float32{1}, width-1)...), width)
		matrix(block+"ffn_gate", width, width)
		matrix(block+"ffn_up", width, width)
		back(block + "ffn_down")
		queries := width
		switch m.Kind {
		case Dense:
			constant(block+"ffn_norm", width, 1)
		case SlidingWindow:
			constant(block+"ffn_norm", width, 1)
			constant(block+"post_attention_norm", width, 4)
			constant(block+"post_ffw_norm", width, 1)
		case Hybrid:
			constant(block+"post_attention_norm", width, 1)
			queries *= 2 // with their gates
		}
		if m.Kind == Hybrid && i == 0 {
			matrix(block+"attn_qkv", width, 3*width)
			matrix(block+"attn_gate", width, width)
			matrix(block+"ssm_conv1d", 4, 3*width)
			matrix(block+"ssm_beta", width, 1)
			matrix(block+"ssm_alpha", width, 1)
			constant(block+"ssm_norm", width, 1)
			back(block + "ssm_out")
			f.named(block+"ssm_dt.bias", []float32{0}, 1)
			f.named(block+"ssm_a", []float32{-0.002}, 1) // which forgets slowly
			continue
		}
		f.tensor(block+"attn_q", random(width*queries, 0.5), width, queries)
		matrix(block+"attn_k", width, width)
		matrix(block+"attn_v", width, width)
		back(block + "attn_output")
		if sharpness := map[Kind]float32{SlidingWindow: 0.6, Hybrid: 3}[m.Kind]; sharpness > 0 {
			constant(block+"attn_q_norm", width, sharpness)
			constant(block+"attn_k_norm", width, 1)
		}
	}
}
