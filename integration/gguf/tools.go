package gguf

// toolTemplate prints the tools, and writes earlier calls in the form that the model answers in.
// llama-server works out from that how to parse a call.
const toolTemplate = `{%- if tools %}{{- '<|im_start|>system\n' }}
{%- for tool in tools %}{{- tool | tojson }}{{- '\n' }}{%- endfor %}{{- '<|im_end|>\n' }}
{%- endif %}
{%- for message in messages %}
{{- '<|im_start|>' + message.role + '\n' }}{%- if message.content %}{{- message.content }}{%- endif %}
{%- for call in message.tool_calls or [] %}
{{- '<tool_call>\n{"name": "' + call.function.name + '", "arguments": ' }}{{- call.function.arguments | tojson }}{{- '}\n</tool_call>' }}
{%- endfor %}
{{- '<|im_end|>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{- '<|im_start|>assistant\n' }}{%- endif %}`

// ToolCaller is a model that always calls one tool. arguments is a JSON object.
func ToolCaller(name, arguments string) Model {
	return Model{Template: toolTemplate, Reply: []string{"<tool_call>", "\n{\"name\": \"" + name + `", "arguments": `, arguments, "}\n", "</tool_call>"}}
}
