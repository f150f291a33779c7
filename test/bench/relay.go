package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/piloop/piloop/internal/node/relay"
	"github.com/piloop/piloop/internal/text/redact"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/test/scripted"
)

func benchRelay(ctx context.Context, _ string) ([]row, error) {
	provider := scripted.Start()
	defer provider.Close()
	r, err := relay.Start(ctx)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	direct := engine.Model{API: "openai-completions", BaseURL: provider.URL(), APIKey: "sk-dummy-0123456789"}
	relayed := r.ProxiedModel(direct, relay.NewToken())
	_, err = r.Open(ctx, relay.Options{
		Token: relayed.APIKey, Model: direct, Secrets: redact.New(direct.APIKey), Admit: func(context.Context) error { return nil }, RateLimited: func(string) {},
	})
	if err != nil {
		return nil, err
	}

	body := fmt.Sprintf(`{"messages":[{"role":"system","content":%q}]}`, strings.Repeat("Some history. ", 7000))
	ask := func(model engine.Model) func() (time.Duration, error) {
		return timed(func() error {
			request, err := http.NewRequestWithContext(ctx, http.MethodPost, model.BaseURL+"/chat/completions", strings.NewReader(body))
			if err != nil {
				return err
			}
			request.Header.Set("Authorization", "Bearer "+model.APIKey)
			response, err := http.DefaultClient.Do(request)
			if err != nil {
				return err
			}
			defer response.Body.Close()
			if _, err = io.Copy(io.Discard, response.Body); response.StatusCode != http.StatusOK {
				return errors.New(response.Status)
			}
			return err
		})
	}
	took, err := medians(51, ask(direct), ask(relayed))
	if err != nil {
		return nil, err
	}
	return []row{added("A 100 KB model request through the relay", took[1], "the request alone", took[0], 2)}, nil
}
