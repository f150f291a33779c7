package piexec

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/piloop/piloop/internal/sandbox"
	"github.com/piloop/piloop/internal/sandbox/confine"
)

// program is a Pi that was found on PATH.
type program struct {
	path    string
	version string
	// stamp changes when the file is replaced or written to.
	stamp string
}

// forwarder is all that PowerShell is given as code. The script's path and arguments reach it as
// data. It pipes nothing into the script, so Pi inherits stdin itself and no byte is re-encoded.
const forwarder = `$call = ConvertFrom-Json $env:` + forwardVariable + `; Remove-Item Env:` + forwardVariable +
	`; $arguments = @($call.arguments); & $call.script @arguments; exit $LASTEXITCODE`

const forwardVariable = "PILOOP_FORWARD"

// command returns the command that runs Pi in this environment, and the further variables that the command needs.
// On Windows npm installs Pi as pi.cmd, which only a shell's command string could start, so the pi.ps1 beside it is run.
func (p program) command(args, environ []string) (sandbox.Command, []string, error) {
	extension := filepath.Ext(p.path)
	if !strings.EqualFold(extension, ".cmd") {
		return sandbox.Command{Path: p.path, Args: args}, nil, nil
	}
	script := strings.TrimSuffix(p.path, extension) + ".ps1"
	if _, err := os.Stat(script); err != nil {
		return sandbox.Command{}, nil, fmt.Errorf("pi.cmd needs the pi.ps1 that npm installs beside it: %w", err)
	}
	if i := slices.IndexFunc(args, func(arg string) bool { return strings.Contains(arg, `"`) }); i >= 0 {
		return sandbox.Command{}, nil, fmt.Errorf("PowerShell cannot pass on the quotation mark in %s", args[i])
	}
	call, err := json.Marshal(object{"script": script, "arguments": args})
	if err != nil {
		return sandbox.Command{}, nil, err
	}
	powerShell := sandbox.Command{
		Path: filepath.Join(confine.Lookup(environ, "SYSTEMROOT"), "System32", "WindowsPowerShell", "v1.0", "powershell.exe"),
		Args: []string{
			"-NoLogo", "-NoProfile", "-NonInteractive", "-InputFormat", "None", "-ExecutionPolicy", "Bypass", "-Command", forwarder,
		},
	}
	return powerShell, []string{forwardVariable + "=" + string(call)}, nil
}
