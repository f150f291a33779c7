package main

import (
	"fmt"
	"strings"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/internal/models"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/test/rig"
	"github.com/piloop/piloop/test/scripted"
)

const billedTurns = 30

// provider is a service that offers a model. The model has Pi's name for it, which is provider/id.
type provider struct{ title, model, host string }

var providers = []provider{
	{title: "Anthropic", model: "anthropic/claude-sonnet-5-5", host: "api.anthropic.com"},
	{title: "Claude through OpenRouter", model: "openrouter/anthropic/claude-sonnet-5.5", host: "openrouter.ai"},
}

func (p provider) modelID() string {
	_, id, _ := strings.Cut(p.model, "/")
	return id
}

func benchBill(b *bench) {
	for _, p := range providers {
		onPi, workDir := p.billThroughPiloop(b, v1alpha1.EnginePi)
		onBuiltin, _ := p.billThroughPiloop(b, v1alpha1.EngineBuiltin)
		byHand := p.billByHand(b, workDir)
		b.report(
			costRatio(fmt.Sprintf("The bill for %d Turns on %s", billedTurns, p.title), onPi, byHand, 1),
			costRatio("The same on the builtin engine", onBuiltin, byHand, 0.99))
	}
}

// billThroughPiloop also returns the work directory. Pi's prompt names that directory, so Pi by hand must use the same one.
func (p provider) billThroughPiloop(b *bench, engineName string) (dollars float64, workDir string) {
	model := scripted.Start() // Each bill needs an empty prompt cache.
	defer model.Close()
	host := rig.NewHost(rig.Binary(), b.subdir(p.host, engineName))
	s := b.startWithFlags(host,
		"--engine", engineName, "--model", p.modelID(), "--api", engine.AnthropicMessages, "--base-url", model.URLOf(p.host))
	session := s.open(rig.NewSession("billed"))
	dollars = p.bill(model, func(prompt string) { s.runTurn(session, prompt) })
	s.stop()
	return dollars, session.Status.WorkDir
}

func (p provider) billByHand(b *bench, workDir string) float64 {
	model := scripted.Start()
	defer model.Close()
	pi := rig.ByHand{Home: b.subdir(p.host), Dir: workDir, Model: p.model, BaseURL: model.URLOf(p.host)}
	return p.bill(model, func(prompt string) { check(pi.Send(b.ctx, prompt)) })
}

// bill sends each prompt of the conversation, and returns what the provider would charge for all of the model's requests.
func (p provider) bill(model *scripted.Model, send func(prompt string)) float64 {
	for i := range billedTurns {
		look := scripted.Bash(fmt.Sprintf("seq %d", 300+20*i))
		look.Thinking = "The numbers come first, and then the check."
		send(model.On(fmt.Sprintf("Do step %d.", i), look, scripted.Bash("echo passed"), scripted.Say("That step is done.")))
	}
	endpoint := engine.Model{ID: p.modelID(), API: engine.AnthropicMessages, BaseURL: model.URLOf(p.host)}
	facts := must(models.FactsOf(endpoint, v1alpha1.Model{}, v1alpha1.Model{}, models.EndpointInfo{}))
	var total float64
	for _, request := range model.AllRequests() {
		total += facts.Prices.Of(request.Usage)
	}
	return total
}

func costRatio(work string, cost, baseline, limit float64) row {
	return row{
		work:     work,
		piloop:   fmt.Sprintf("$%.4f", cost),
		against:  "Pi, under the provider's name",
		baseline: fmt.Sprintf("$%.4f", baseline),
		figure:   cost / baseline,
		limit:    limit,
	}
}
