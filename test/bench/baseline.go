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
)

// answerMarker is in Pi's output once for each answer that it has completed.
var answerMarker = []byte(`{"type":"agent_settled"`)

// piByHand is the very command that piloop runs, with no piloop around it.
type piByHand struct {
	rig.Launch
	ctx context.Context
	dir string
}

// recordPi has a server run one Turn, and records how that server starts Pi.
func (b *bench) recordPi() piByHand {
	spy := b.subdir("by-hand", "spy")
	path := must(rig.WritePi(spy, rig.SpyScript))
	s := b.startOn(rig.NewHost(rig.Binary(), b.subdir("by-hand"), "PATH="+path), "--standby=0")
	s.allowPath("writePaths", spy)
	session := s.open(rig.NewSession("by-hand"))
	s.runTurn(session, hello)
	s.stop()
	launch := must(rig.LastLaunch(spy))

	// By hand, Pi talks to the model directly, and not to the relay.
	models := filepath.Join(confine.Lookup(launch.Env, "PI_CODING_AGENT_DIR"), "models.json")
	config := must(os.ReadFile(models))
	config = regexp.MustCompile(`"baseUrl":"[^"]*"`).ReplaceAll(config, []byte(`"baseUrl":"`+b.model.URL()+`"`))
	check(os.WriteFile(models, config, 0o600))
	return piByHand{Launch: launch, ctx: b.ctx, dir: session.Status.WorkDir}
}

func (p piByHand) run() {
	p.expectAnswers(1, exec.CommandContext(p.ctx, filepath.Join(rig.PiDir(), "pi"), p.Args...), hello)
}

// runMany starts new conversations under xargs -P. The turns of each conversation run in order.
func (p piByHand) runMany(conversations, turns, parallel int) {
	dir := must(os.MkdirTemp(p.dir, "conversations-"))
	var files strings.Builder
	for i := range conversations {
		fmt.Fprintln(&files, filepath.Join(dir, fmt.Sprint(i, ".jsonl")))
	}
	args := slices.Clone(p.Args)
	args[slices.Index(args, "--session")+1] = "{}"
	script := strings.Repeat(`echo Hello. | "$@" | tail -n 2; `, turns)
	xargs := append([]string{"-P", fmt.Sprint(parallel), "-I{}", "sh", "-c", script, "sh", filepath.Join(rig.PiDir(), "pi")}, args...)
	p.expectAnswers(conversations*turns, exec.CommandContext(p.ctx, "xargs", xargs...), files.String())
}

func (p piByHand) expectAnswers(answers int, command *exec.Cmd, input string) {
	command.Env = p.Env
	command.Dir = p.dir
	command.Stdin = strings.NewReader(input)
	output, err := command.CombinedOutput()
	if err != nil || bytes.Count(output, answerMarker) != answers || bytes.Contains(output, []byte(`"stopReason":"error"`)) {
		check(errors.Join(err, fmt.Errorf("pi by hand gave no answer: %.2000s", output)))
	}
}
