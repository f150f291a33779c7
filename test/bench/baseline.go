package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/piloop/piloop/internal/sandbox/confine"
	"github.com/piloop/piloop/test/rig"
	"github.com/piloop/piloop/test/scripted"
)

// answered is in Pi's output once for each answer that it has ended well.
var answered = []byte(`{"type":"agent_settled"`)

// hand is the very command that piloop runs, with no piloop around it.
type hand struct {
	rig.Launch
	dir string
}

func byHand(ctx context.Context, dir string, model *scripted.Model) (hand, error) {
	spy := filepath.Join(dir, "spy")
	if err := os.MkdirAll(spy, 0o700); err != nil {
		return hand{}, err
	}
	path, err := rig.WritePi(spy, rig.SpyScript)
	if err != nil {
		return hand{}, err
	}
	session := rig.NewSession("by-hand")
	if err := withServerOf(model, dir, []string{"PATH=" + path}, func(server *rig.Server) error {
		return errors.Join(grant(ctx, server, "writePaths", spy), server.OpenSession(ctx, session), runTurn(ctx, server, session))
	}, "--standby=0"); err != nil {
		return hand{}, err
	}
	launch, err := rig.LastLaunch(spy)
	if err != nil {
		return hand{}, err
	}
	// By hand, Pi talks to the model itself.
	models := filepath.Join(confine.Lookup(launch.Env, "PI_CODING_AGENT_DIR"), "models.json")
	config, err := os.ReadFile(models)
	config = regexp.MustCompile(`"baseUrl":"[^"]*"`).ReplaceAll(config, []byte(`"baseUrl":"`+model.URL()+`"`))
	return hand{launch, session.Status.WorkDir}, errors.Join(err, os.WriteFile(models, config, 0o600))
}

func (h hand) run(ctx context.Context) error {
	return h.expect(1, exec.CommandContext(ctx, filepath.Join(rig.PiDir(), "pi"), h.Args...), "Hello.")
}

// runMany gives each of so many new conversations its turns, in order, under xargs -P.
func (h hand) runMany(ctx context.Context, conversations, turns, parallel int) error {
	dir, err := os.MkdirTemp(h.dir, "conversations-")
	if err != nil {
		return err
	}
	var files string
	for i := range conversations {
		files += filepath.Join(dir, fmt.Sprint(i, ".jsonl")) + "\n"
	}
	args := slices.Clone(h.Args)
	args[slices.Index(args, "--session")+1] = "{}"
	script := strings.Repeat(`echo Hello. | "$@" | tail -n 2; `, turns)
	xargs := append([]string{"-P", fmt.Sprint(parallel), "-I{}", "sh", "-c", script, "sh", filepath.Join(rig.PiDir(), "pi")}, args...)
	return h.expect(conversations*turns, exec.CommandContext(ctx, "xargs", xargs...), files)
}

func (h hand) expect(answers int, command *exec.Cmd, input string) error {
	command.Env, command.Dir, command.Stdin = h.Env, h.dir, strings.NewReader(input)
	output, err := command.CombinedOutput()
	if err != nil || bytes.Count(output, answered) != answers || bytes.Contains(output, []byte(`"stopReason":"error"`)) {
		return errors.Join(err, fmt.Errorf("pi by hand gave no answer: %.2000s", output))
	}
	return nil
}
