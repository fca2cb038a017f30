package gguf

import "slices"

// reasoningTemplate writes earlier reasoning in the form that the model answers in, from which llama-server works out how to parse it.
const reasoningTemplate = `{%- for message in messages %}{{- '<|im_start|>' + message.role + '\n' }}
{%- if message.reasoning_content %}{{- '<think>' + message.reasoning_content + '</think>' }}{%- endif %}
{{- message.content }}{{- '<|im_end|>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{- '<|im_start|>assistant\n' }}{%- endif %}`

// Reasoner is a model that reasons before it answers.
func Reasoner(reasoning, answer []string) Model {
	return Model{Template: reasoningTemplate, Reply: slices.Concat([]string{"<think>"}, reasoning, []string{"</think>"}, answer)}
}
