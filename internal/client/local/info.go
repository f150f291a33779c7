// Package local finds, starts and stops the server of a data directory on this machine.
package local

import (
	"crypto/sha256"
	"encoding/hex"
	"os"
	"slices"
	"strings"

	"github.com/piloop/piloop/internal/version"
)

const (
	// ControlPath answers GET with the server's Info, and DELETE by stopping the server.
	ControlPath = "/piloop/server"
	// IfIdleParam makes a DELETE pass over a server that is running Turns.
	IfIdleParam = "ifIdle"
)

// Info is what a server tells of itself.
type Info struct {
	PID           int    `json:"pid"`
	Version       string `json:"version"`
	ConfinesFiles bool   `json:"confinesFiles"`
	// Replaceable says that a client has started the server, so another may restart it.
	Replaceable bool `json:"replaceable"`
	Stopping    bool `json:"stopping"`
	// Environment has a digest of each variable.
	Environment map[string]string `json:"environment"`
}

// Describe returns the Info of this process.
func Describe(environ []string) Info {
	info := Info{PID: os.Getpid(), Version: version.String(), Environment: map[string]string{}}
	for _, variable := range environ {
		if name, value, _ := strings.Cut(variable, "="); value != "" {
			digest := sha256.Sum256([]byte(variable))
			info.Environment[name] = hex.EncodeToString(digest[:8])
		}
	}
	return info
}

// Exceeds returns those of the variables that the server has and this process has not.
func (i Info) Exceeds(variables []string) []string {
	return slices.DeleteFunc(slices.Clone(variables), func(name string) bool { return os.Getenv(name) != "" || i.Environment[name] == "" })
}

// Lacks returns those of the variables that this process has with a value that the server has not.
func (i Info) Lacks(variables []string) []string {
	own := Describe(os.Environ()).Environment
	return slices.DeleteFunc(slices.Clone(variables), func(name string) bool {
		return own[name] == "" || own[name] == i.Environment[name]
	})
}
