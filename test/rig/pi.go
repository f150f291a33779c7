package rig

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/piloop/piloop/pkg/events"
)

// WritePi puts a shell script named pi in the directory, and returns a PATH that finds it first.
// The script passes for the pinned Pi when asked for its version, and has that in $REAL_PI.
func WritePi(dir, script string) (path string, err error) {
	preamble := "#!/bin/sh\nREAL_PI=" + shellescape.Quote(filepath.Join(PiDir(), "pi")) + "\n" +
		`[ "$1" = --version ] && echo "${VERSION:-1.11.0}" && exit` + "\n"
	return dir + string(filepath.ListSeparator) + Path(), os.WriteFile(filepath.Join(dir, "pi"), []byte(preamble+script+"\n"), 0o700)
}

// SpyScript is for WritePi. It runs the real Pi, having noted how it was launched.
const SpyScript = `printf '%s\0' "$@" >"$0.args"; env -0 >"$0.env"; echo >>"$0.launches"; exec "$REAL_PI" "$@"`

// Launch is what SpyScript noted.
type Launch struct {
	Args, Env []string
	// Count is the number of launches so far. The other fields are of the last.
	Count int
}

// LastLaunch reads the notes of the SpyScript in the directory.
func LastLaunch(dir string) (Launch, error) {
	var errs []error
	read := func(suffix string) string {
		content, err := os.ReadFile(filepath.Join(dir, "pi."+suffix))
		errs = append(errs, err)
		return strings.TrimSuffix(string(content), "\x00")
	}
	launch := Launch{Args: strings.Split(read("args"), "\x00"), Env: strings.Split(read("env"), "\x00"), Count: len(read("launches"))}
	return launch, errors.Join(errs...)
}

// Sink keeps what an engine tells it.
type Sink struct {
	Events   []events.Event
	Previews map[string]string
}

// Append implements engine.Sink.
func (s *Sink) Append(batch ...events.Event) error {
	s.Events = append(s.Events, batch...)
	return nil
}

// ToolStarted implements engine.Sink.
func (*Sink) ToolStarted(string) {}

// ToolEnded implements engine.Sink.
func (*Sink) ToolEnded(string) {}

// Preview implements engine.Sink.
func (s *Sink) Preview(messageID, text string) {
	if s.Previews == nil {
		s.Previews = map[string]string{}
	}
	s.Previews[messageID] += text
}

// Types lists the types of the events.
func Types(all []events.Event) []events.Type {
	types := make([]events.Type, len(all))
	for i, event := range all {
		types[i] = event.Type
	}
	return types
}

// OfType picks the events of one type.
func OfType(all []events.Event, kind events.Type) []events.Event {
	var picked []events.Event
	for _, event := range all {
		if event.Type == kind {
			picked = append(picked, event)
		}
	}
	return picked
}
