package llm

import (
	"errors"
	"io"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/piloop/piloop/pkg/events"
)

// What OpenAI's two APIs have in common.

func openAIOptions(request Request) []option.RequestOption {
	options := []option.RequestOption{
		option.WithBaseURL(request.Model.BaseURL + "/"), option.WithHeader("Authorization", "Bearer "+request.Model.APIKey),
		option.WithHTTPClient(relayClient), option.WithMaxRetries(0),
	}
	if header := request.affinityHeader(); header != "" {
		options = append(options, option.WithHeader(header, request.CacheKey))
	}
	return options
}

func openAIFailure(err error) *Failure {
	refusal, ok := errors.AsType[*openai.Error](err)
	if !ok {
		return &Failure{Message: err.Error()}
	}
	body, _ := io.ReadAll(refusal.Response.Body) // The SDK has it in memory.
	return &Failure{Status: refusal.StatusCode, Message: string(body)}
}

// openAIUsage takes the cached tokens out of the input, which counts them too.
func openAIUsage(input, output, cacheRead, cacheWrite int64) events.Usage {
	return events.Usage{
		InputTokens: max(input-cacheRead-cacheWrite, 0), OutputTokens: output, CacheReadTokens: cacheRead, CacheWriteTokens: cacheWrite,
	}
}
