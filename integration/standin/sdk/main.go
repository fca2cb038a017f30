//go:build sdk

// Command sdk makes one request with OpenAI's official client, as any app would, and prints the outcome.
// It takes the address and key from OPENAI_BASE_URL and OPENAI_API_KEY. Usage: sdk KIND MODEL [PROMPT]
//
// The client takes minutes to compile, so the tag keeps it out of every build but that of its test.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/responses"
)

type app struct {
	openai.Client
	model, prompt string
}

func main() {
	a := app{openai.NewClient(), os.Args[2], cmp.Or(strings.Join(os.Args[3:], " "), "hi")}
	err := map[string]func(context.Context) error{
		"models": a.models, "plain": a.plain, "stream": a.stream, "tool": a.tool, "tool-stream": a.toolStream,
		"embed": a.embed, "complete": a.complete, "respond": a.respond,
	}[os.Args[1]](context.Background())
	if refusal, ok := errors.AsType[*openai.Error](err); ok {
		fmt.Printf("refused: %d %s %s", refusal.StatusCode, refusal.Type, refusal.Code)
	} else if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func (a app) question() openai.ChatCompletionNewParams {
	return openai.ChatCompletionNewParams{Model: a.model, Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(a.prompt)}}
}

func (a app) questionWithTool() openai.ChatCompletionNewParams {
	question := a.question()
	question.Tools = append(question.Tools, openai.ChatCompletionFunctionTool(openai.FunctionDefinitionParam{
		Name:       "get_weather",
		Parameters: openai.FunctionParameters{"type": "object", "required": []string{"city"}, "properties": map[string]any{"city": map[string]string{"type": "string"}}},
	}))
	return question
}

func (a app) plain(ctx context.Context) error      { return a.ask(ctx, a.question()) }
func (a app) tool(ctx context.Context) error       { return a.ask(ctx, a.questionWithTool()) }
func (a app) stream(ctx context.Context) error     { return a.listen(ctx, a.question()) }
func (a app) toolStream(ctx context.Context) error { return a.listen(ctx, a.questionWithTool()) }

func (a app) ask(ctx context.Context, question openai.ChatCompletionNewParams) error {
	answer, err := a.Chat.Completions.New(ctx, question)
	if err == nil {
		show(answer.Choices)
	}
	return err
}

func (a app) listen(ctx context.Context, question openai.ChatCompletionNewParams) error {
	var answer openai.ChatCompletionAccumulator
	stream := a.Chat.Completions.NewStreaming(ctx, question)
	for stream.Next() {
		answer.AddChunk(stream.Current())
	}
	show(answer.Choices)
	return stream.Err()
}

func show(choices []openai.ChatCompletionChoice) {
	for _, choice := range choices {
		fmt.Printf("%s: %s", choice.FinishReason, choice.Message.Content)
		for _, call := range choice.Message.ToolCalls {
			fmt.Print(call.Function.Name, call.Function.Arguments)
		}
	}
}

func (a app) models(ctx context.Context) error {
	list, err := a.Models.List(ctx)
	if err != nil {
		return err
	}
	model, err := a.Models.Get(ctx, a.model)
	if err == nil {
		fmt.Printf("%s of %d", model.ID, len(list.Data))
	}
	return err
}

func (a app) embed(ctx context.Context) error {
	answer, err := a.Embeddings.New(ctx, openai.EmbeddingNewParams{
		Model: a.model, Input: openai.EmbeddingNewParamsInputUnion{OfArrayOfStrings: []string{a.prompt, "there"}},
	})
	if err == nil {
		fmt.Printf("%d vectors of %d", len(answer.Data), len(answer.Data[0].Embedding))
	}
	return err
}

func (a app) complete(ctx context.Context) error {
	answer, err := a.Completions.New(ctx, openai.CompletionNewParams{
		Model: openai.CompletionNewParamsModel(a.model), Prompt: openai.CompletionNewParamsPromptUnion{OfString: openai.String(a.prompt)},
	})
	if err == nil {
		fmt.Print(answer.Choices[0].Text)
	}
	return err
}

func (a app) respond(ctx context.Context) error {
	stream := a.Responses.NewStreaming(ctx, responses.ResponseNewParams{
		Model: a.model, Input: responses.ResponseNewParamsInputUnion{OfString: openai.String(a.prompt)},
	})
	for stream.Next() {
		if event := stream.Current(); event.Type == "response.output_text.delta" {
			fmt.Print(event.Delta)
		}
	}
	return stream.Err()
}
