package piexec

import (
	"context"
	"crypto/rand"
	"errors"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"golang.org/x/mod/semver"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/internal/sandbox"
	"github.com/piloop/piloop/internal/sandbox/confine"
	"github.com/piloop/piloop/internal/storage/stamp"
	"github.com/piloop/piloop/internal/text/redact"
	"github.com/piloop/piloop/pkg/engine"
)

// MinVersion is the oldest Pi whose --tools can name the tools of MCP servers, whose edit keeps mixed line ends, and
// which reports why Gemini has ended an answer.
const MinVersion = "1.6.1"

const (
	versionTimeout = 30 * time.Second
	installAdvice  = "Install it with `npm install -g @earendil-works/pi-coding-agent` on Node 22.19 or later, " +
		"where the node agent's PATH finds it. Or give new Sessions the builtin engine, which needs neither: " +
		"pass --engine builtin to piloop run, or set spec.loopEngine.provider in Settings."
)

// versionLine may stand among other lines, which a wrapper around Pi prints.
var versionLine = regexp.MustCompile(`(?m)^(?:pi )?v?(\d+\.\d+\.\d+\S*)\s*$`)

// find locates Pi on PATH. It probes the version only when the file has changed, because a probe takes as long as a
// whole Turn. Concurrent callers share one probe, which runs on if a caller's context ends.
func (e *Engine) find(ctx context.Context) (program, error) {
	path := e.probeSpec().LookPath("pi")
	if path == "" {
		return program{}, problem.New(reason.LaunchFailed, "Pi is not installed: there is no pi on PATH. %s", installAdvice)
	}
	pi := program{path: path, stamp: stamp.Content(path)}
	select {
	case result := <-e.probes.DoChan(pi.stamp, func() (any, error) { return e.probe(pi) }):
		return result.Val.(program), result.Err
	case <-ctx.Done():
		return program{}, context.Cause(ctx)
	}
}

// probe adds the version to the program. A version that is too old is returned beside the problem.
func (e *Engine) probe(pi program) (program, error) {
	if last := e.lastProbed.Load(); last != nil && last.stamp == pi.stamp {
		return *last, nil
	}
	version, err := e.readVersion(pi, e.probeSpec().WithEnv(preloadProviders(pi.path)))
	if err != nil { // The preloading may have caused the failure.
		version, err = e.readVersion(pi, e.probeSpec())
	}
	if err != nil {
		return program{}, err
	}
	pi.version = version
	if semver.Compare("v"+version, "v"+MinVersion) < 0 {
		return pi, problem.New(reason.LaunchFailed,
			"Pi %s at %s is too old: piloop needs %s or later. %s", version, pi.path, MinVersion, installAdvice)
	}
	e.lastProbed.Store(&pi)
	return pi, nil
}

// probeSpec is unconfined, because the probe runs nothing of an agent's and has to write the compile cache.
func (e *Engine) probeSpec() sandbox.Spec {
	return sandbox.Spec{
		Confinement: sandbox.Unconfined,
		Host:        confine.NewHost(e.options.Environ, e.options.DataDir),
		Env:         e.ownVariables(),
	}
}

// preloadProviders returns a variable that makes Node load the code that Pi loads only for a model request, so that it
// gets into the compile cache. A confined Pi cannot write the cache, and would compile that code in every Turn.
func preloadProviders(pi string) string {
	script, _ := filepath.EvalSymlinks(pi) // If Pi has another layout, no chunks are found.
	var options []string
	for _, api := range engine.APIs {
		chunks, _ := filepath.Glob(filepath.Join(filepath.Dir(script), "chunks", api+"-*.js"))
		for _, chunk := range chunks {
			address := url.URL{Scheme: "file", Path: chunk}
			options = append(options, "--import="+address.String())
		}
	}
	return "NODE_OPTIONS=" + strings.Join(options, " ")
}

func (e *Engine) readVersion(pi program, spec sandbox.Spec) (string, error) {
	output, err := e.runVersionCommand(pi, spec)
	if err == nil {
		if match := versionLine.FindStringSubmatch(output); match != nil {
			return match[1], nil
		}
		err = errors.New("it printed no version")
	}
	return "", problem.New(reason.LaunchFailed, "`%s --version` failed: %v. %s\n%s", pi.path, err, installAdvice, output)
}

// runVersionCommand returns both outputs, because older versions of Pi answer on stderr.
func (e *Engine) runVersionCommand(pi program, spec sandbox.Spec) (string, error) {
	command, env, err := pi.command([]string{"--version"}, spec.Environ())
	if err != nil {
		return "", err
	}
	command.Dir = e.options.DataDir
	spec.Mark = rand.Text()
	ctx, cancel := context.WithTimeoutCause(context.Background(), versionTimeout, errors.New("it took over "+versionTimeout.String()))
	defer cancel()
	stdout := redact.NewTail(maxStderrBytes)
	stderr := redact.NewTail(maxStderrBytes)
	err = sandbox.Run(ctx, spec.WithEnv(env...), command, sandbox.RunOptions{Stdout: stdout, Stderr: stderr, StopTimeout: stopTimeout})
	return strings.TrimSpace(strings.TrimSpace(stdout.String()) + "\n" + stderr.String()), err
}
