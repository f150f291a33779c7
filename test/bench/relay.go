package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/piloop/piloop/internal/node/relay"
	"github.com/piloop/piloop/internal/text/redact"
	"github.com/piloop/piloop/pkg/engine"
)

func benchRelay(b *bench) {
	r := must(relay.Start(b.ctx))
	defer r.Close()
	direct := engine.Model{API: "openai-completions", BaseURL: b.model.URL(), APIKey: "sk-dummy-0123456789"}
	relayed := r.ProxiedModel(direct, relay.NewToken())
	must(r.Open(b.ctx, relay.Options{
		Token:       relayed.APIKey,
		Model:       direct,
		Secrets:     redact.New(direct.APIKey),
		Admit:       func(context.Context) error { return nil },
		RateLimited: func(string) {},
	}))

	body := fmt.Sprintf(`{"messages":[{"role":"system","content":%q}]}`, strings.Repeat("Some history. ", 7000))
	took := medians(51,
		timed(func() { requestCompletion(b.ctx, direct, body) }),
		timed(func() { requestCompletion(b.ctx, relayed, body) }))
	b.report(overhead("A 100 KB model request through the relay", took[1], "the request alone", took[0], 2))
}

func requestCompletion(ctx context.Context, model engine.Model, body string) {
	request := must(http.NewRequestWithContext(ctx, http.MethodPost, model.BaseURL+"/chat/completions", strings.NewReader(body)))
	request.Header.Set("Authorization", "Bearer "+model.APIKey)
	response, err := http.DefaultClient.Do(request)
	check(err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		check(errors.New(response.Status))
	}
	must(io.Copy(io.Discard, response.Body))
}
