package gguf

import "strings"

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
	return Model{Template: toolTemplate, Reply: toolCall(name, arguments)}
}

func toolCall(name, arguments string) []string {
	return []string{"<tool_call>", "\n{\"name\": \"" + name + `", "arguments": `, arguments, "}\n", "</tool_call>"}
}

// UseTheTool is the sentence that makes an Agent call its tool.
const UseTheTool = "Use the tool."

// cueTemplate gives the cue while a call is asked for, and has not been made. A summary that holds the answer stands for the call.
const cueTemplate = `{%- set call = namespace(asked=false, made=false) %}
{%- for message in messages %}
{%- if message.content and '` + UseTheTool + `' in message.content %}{%- set call.asked = true %}{%- set call.made = false %}{%- endif %}
{%- if message.role == 'tool' or message.tool_calls or (message.content and 'ANSWER' in message.content) %}
{%- set call.made = true %}{%- endif %}
{%- endfor %}
{%- if add_generation_prompt and tools and call.asked and not call.made %}{{- '` + cue + `' }}{%- endif %}`

// Agent is a model for a coding app. It gives the answer, after calling one tool once each time that it is told to.
func Agent(answer []string, tool, arguments string) Model {
	template := toolTemplate + strings.Replace(cueTemplate, "ANSWER", strings.Join(answer, ""), 1)
	return Model{Template: template, Reply: answer, Cued: toolCall(tool, arguments), Roomy: true}
}

// WithOneSystemMessage makes the model's template refuse a system message that is not the first message, as some do.
func (m Model) WithOneSystemMessage() Model {
	m.Template = `{%- for message in messages[1:] if message.role == 'system' %}
{{- raise_exception('Only the first message may be a system message.') }}{%- endfor %}` + m.Template
	return m
}
