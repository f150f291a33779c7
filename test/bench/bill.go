package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/internal/models"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/test/rig"
	"github.com/piloop/piloop/test/scripted"
)

const billedTurns = 30

// seller is a provider of a model, which has Pi's name for it.
type seller struct{ title, model, host string }

func (s seller) id() string {
	_, id, _ := strings.Cut(s.model, "/")
	return id
}

func benchBill(ctx context.Context, dir string) (rows []row, err error) {
	for _, s := range []seller{
		{"Anthropic", "anthropic/claude-sonnet-5-5", "api.anthropic.com"},
		{"Claude through OpenRouter", "openrouter/anthropic/claude-sonnet-5.5", "openrouter.ai"},
	} {
		onPi, workDir, err := s.billThrough(ctx, v1alpha1.EnginePi, filepath.Join(dir, s.host, "pi"))
		if err != nil {
			return nil, err
		}
		onBuiltin, _, err := s.billThrough(ctx, v1alpha1.EngineBuiltin, filepath.Join(dir, s.host, "builtin"))
		if err != nil {
			return nil, err
		}
		byHand, err := s.bill(func(url string, converse conversation) error {
			pi := rig.ByHand{Home: filepath.Join(dir, s.host), Dir: workDir, Model: s.model, BaseURL: url}
			return converse(func(prompt string) error { return pi.Send(ctx, prompt) })
		})
		if err != nil {
			return nil, err
		}
		rows = append(rows,
			dollars(fmt.Sprintf("The bill for %d Turns on %s", billedTurns, s.title), onPi, byHand, 1),
			dollars("The same on the builtin engine", onBuiltin, byHand, 0.99))
	}
	return rows, nil
}

func (s seller) billThrough(ctx context.Context, engineName, dir string) (total float64, workDir string, err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return 0, "", err
	}
	session := rig.NewSession("billed")
	total, err = s.bill(func(url string, converse conversation) error {
		server, err := rig.NewHost(rig.Binary(), dir).Up("--engine", engineName, "--model", s.id(), "--api", engine.AnthropicMessages, "--base-url", url)
		if err != nil {
			return err
		}
		send := func(prompt string) error { return runPrepared(ctx, server, rig.NewTurn(session, prompt)) }
		return errors.Join(server.OpenSession(ctx, session), converse(send), server.Stop())
	})
	return total, session.Status.WorkDir, err
}

// conversation has each of its prompts sent.
type conversation func(send func(prompt string) error) error

// bill gives a client a provider with an empty cache, and returns what that charges for the conversation.
func (s seller) bill(client func(url string, converse conversation) error) (total float64, err error) {
	model := scripted.Start()
	defer model.Close()
	url := model.URLOf(s.host)
	err = client(url, func(send func(string) error) error {
		for i := range billedTurns {
			look, check := scripted.Bash(fmt.Sprintf("seq %d", 300+20*i)), scripted.Bash("echo passed")
			look.Thinking = "The numbers come first, and then the check."
			if err := send(model.On(fmt.Sprintf("Do step %d.", i), look, check, scripted.Say("That step is done."))); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	facts, err := models.FactsOf(engine.Model{ID: s.id(), API: engine.AnthropicMessages, BaseURL: url}, v1alpha1.Model{}, v1alpha1.Model{}, models.EndpointInfo{})
	for _, request := range model.AllRequests() {
		total += facts.Prices.Of(request.Usage)
	}
	return total, err
}

func dollars(work string, cost, baseline, target float64) row {
	return row{
		work: work, piloop: fmt.Sprintf("$%.4f", cost), against: "Pi, under the provider's name", baseline: fmt.Sprintf("$%.4f", baseline),
		figure: cost / baseline, target: target,
	}
}
