package piexec

import (
	"context"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"time"

	"golang.org/x/mod/semver"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/sandbox/confine"
	"github.com/piloop/piloop/internal/text/redact"
	"github.com/piloop/piloop/pkg/engine"
)

// MinVersion is the oldest Pi whose --tools can name the tools of MCP servers, whose edit keeps mixed line
// ends, and which tells why Gemini has ended an answer.
const MinVersion = "1.6.1"

const (
	versionTimeout = 30 * time.Second
	installAdvice  = "Install it with `npm install -g @earendil-works/pi-coding-agent` on Node 22.19 or later, " +
		"where the node agent's PATH finds it. Or give new Sessions the builtin engine, which needs neither: " +
		"pass --engine builtin to piloop run, or set spec.loopEngine.provider in Settings."
)

// A wrapper around Pi may print lines of its own.
var versionLine = regexp.MustCompile(`(?m)^(?:pi )?v?(\d+\.\d+\.\d+\S*)\s*$`)

// finder locates Pi for each Turn, but asks for its version only when the file has changed,
// because that takes as long as a whole Turn.
type finder struct {
	mu    sync.Mutex
	file  os.FileInfo
	found program
}

func (f *finder) find(ctx context.Context, env []string) (program, error) {
	path := confine.LookPath(env, "pi")
	file, err := os.Stat(path)
	if err != nil {
		return program{}, engine.Errorf(reason.LaunchFailed, "Pi is not installed: there is no pi on PATH. %s", installAdvice)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.file != nil && os.SameFile(f.file, file) && f.file.ModTime().Equal(file.ModTime()) && f.file.Size() == file.Size() {
		return f.found, nil
	}

	pi := program{path: path}
	if pi.version, err = askVersion(ctx, pi, append(preloadProviders(path), env...)); err != nil {
		if pi.version, err = askVersion(ctx, pi, env); err != nil { // The fault may be the preloading's.
			return pi, err
		}
	}
	if semver.Compare("v"+pi.version, "v"+MinVersion) < 0 {
		return pi, engine.Errorf(reason.LaunchFailed, "Pi %s at %s is too old: piloop needs %s or later. %s",
			pi.version, path, MinVersion, installAdvice)
	}
	f.file, f.found = file, pi
	return pi, nil
}

// preloadProviders has Node load the code that Pi loads only for a model request, so that the compile
// cache gets it. A confined Pi cannot add it there, and would compile it anew in every Turn.
func preloadProviders(pi string) []string {
	script, _ := filepath.EvalSymlinks(pi) // Where Pi is laid out otherwise, there is nothing to find.
	var options []string
	for _, api := range engine.APIs {
		chunks, _ := filepath.Glob(filepath.Join(filepath.Dir(script), "chunks", api+"-*.js"))
		for _, chunk := range chunks {
			options = append(options, "--import="+(&url.URL{Scheme: "file", Path: chunk}).String())
		}
	}
	return []string{"NODE_OPTIONS=" + strings.Join(options, " ")}
}

func askVersion(ctx context.Context, pi program, env []string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, versionTimeout)
	defer cancel()
	output := redact.NewTail(maxStderrBytes) // Older versions answer on stderr.
	asked, more, err := pi.command([]string{"--version"}, env)
	if err == nil {
		command := exec.CommandContext(ctx, asked.Path, asked.Args...)
		command.Env, command.Stdout, command.Stderr, command.WaitDelay = append(more, env...), output, output, time.Second
		err = command.Run()
	}

	match := versionLine.FindStringSubmatch(output.String())
	if err != nil || match == nil {
		problem := "it printed no version"
		if err != nil {
			problem = err.Error()
		}
		return "", engine.Errorf(reason.LaunchFailed, "`%s --version` failed: %s. %s\n%s", pi.path, problem, installAdvice,
			strings.TrimSpace(output.String()))
	}
	return match[1], nil
}
