package gguf

import (
	"os"
	"slices"
)

// WriteProjector writes an image projector for the Random models. It makes the same four tokens of every picture.
func WriteProjector(path string) error {
	const width, picture, patch = randomWidth, 64, 8
	var f file
	f.key("general.architecture", typeString, "clip")
	f.key("clip.has_vision_encoder", typeBool, true)
	f.key("clip.projector_type", typeString, "gemma3")
	for name, value := range map[string]uint32{
		"embedding_length": width, "feed_forward_length": width, "projection_dim": width,
		"block_count": 1, "attention.head_count": 1, "image_size": picture, "patch_size": patch,
	} {
		f.key("clip.vision."+name, typeUint32, value)
	}
	f.key("clip.vision.attention.layer_norm_epsilon", typeFloat32, float32(1e-6))
	for _, name := range []string{"image_mean", "image_std"} {
		f.key("clip.vision."+name, typeArray, typeFloat32, uint64(3), []float32{0.5, 0.5, 0.5})
	}
	zeros := func(name string, shape ...int) {
		count := 1
		for _, size := range shape {
			count *= size
		}
		f.tensor(name, make([]float32, count), shape...)
	}
	zeros("v.patch_embd", patch, patch, 3, width)
	zeros("v.position_embd", width, picture/patch*picture/patch)
	for _, name := range []string{"attn_q", "attn_k", "attn_v", "attn_out", "ffn_up", "ffn_down"} {
		zeros("v.blk.0."+name, width, width)
	}
	zeros("mm.input_projection", width, width)
	for _, name := range []string{"v.blk.0.ln1", "v.blk.0.ln2", "mm.soft_emb_norm"} {
		f.tensor(name, slices.Repeat([]float32{1}, width), width)
	}
	return os.WriteFile(path, f.bytes(), 0o600)
}
