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
	// IfIdleParam makes a DELETE leave alone a server that is running Turns.
	IfIdleParam = "ifIdle"
	// LockHeader names the lock of the directory that a client means. A copy of a directory has the kubeconfig of the original, until
	// its own server has started.
	LockHeader = "Piloop-Lock"
)

// Info is what a server reports about itself.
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
		name, value, _ := strings.Cut(variable, "=")
		if value != "" {
			digest := sha256.Sum256([]byte(variable))
			info.Environment[name] = hex.EncodeToString(digest[:8])
		}
	}
	return info
}

// HasVariableUnsetHere reports whether the server has one of the variables and this process does not.
// A restart from this process would lose that variable.
func (i Info) HasVariableUnsetHere(variables []string) bool {
	return slices.ContainsFunc(variables, func(name string) bool { return i.Environment[name] != "" && os.Getenv(name) == "" })
}

// Outdated returns the variables that are set in this process, and that the server lacks or has with another value.
func (i Info) Outdated(variables []string) []string {
	own := Describe(os.Environ()).Environment
	return slices.DeleteFunc(slices.Clone(variables), func(name string) bool {
		return own[name] == "" || own[name] == i.Environment[name]
	})
}
