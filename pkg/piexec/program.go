package piexec

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/piloop/piloop/internal/sandbox/confine"
	"github.com/piloop/piloop/internal/sandbox/proctree"
)

// program is a Pi that was found on PATH.
type program struct {
	path    string
	version string
}

// forwarder is all that PowerShell is given as code. The script's path and arguments reach it as
// data. It pipes nothing into the script, so Pi inherits stdin itself and no byte is re-encoded.
const forwarder = `$call = ConvertFrom-Json $env:` + forwardVariable + `; Remove-Item Env:` + forwardVariable +
	`; $arguments = @($call.arguments); & $call.script @arguments; exit $LASTEXITCODE`

const forwardVariable = "PILOOP_FORWARD"

// command says how to run the program. On Windows npm installs Pi as pi.cmd, which only a shell's
// command string could start, so the pi.ps1 beside it is run instead.
func (p program) command(args, env []string) (proctree.Command, error) {
	extension := filepath.Ext(p.path)
	if !strings.EqualFold(extension, ".cmd") {
		return proctree.Command{Path: p.path, Args: args, Env: env}, nil
	}
	script := strings.TrimSuffix(p.path, extension) + ".ps1"
	if _, err := os.Stat(script); err != nil {
		return proctree.Command{}, fmt.Errorf("pi.cmd needs the pi.ps1 that npm installs beside it: %w", err)
	}
	if i := slices.IndexFunc(args, func(arg string) bool { return strings.Contains(arg, `"`) }); i >= 0 {
		return proctree.Command{}, fmt.Errorf("PowerShell cannot pass on the quotation mark in %s", args[i])
	}
	call, err := json.Marshal(object{"script": script, "arguments": args})
	return proctree.Command{
		Path: filepath.Join(confine.Lookup(env, "SYSTEMROOT"), "System32", "WindowsPowerShell", "v1.0", "powershell.exe"),
		Args: []string{"-NoLogo", "-NoProfile", "-NonInteractive", "-InputFormat", "None", "-ExecutionPolicy", "Bypass", "-Command", forwarder},
		Env:  append(slices.Clip(env), forwardVariable+"="+string(call)),
	}, err
}
