package confine

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// inherited lists what a process gets of the host's environment, apart from LC_*.
var inherited = []string{
	"PATH", "HOME", "USER", "LOGNAME", "SHELL", "TMPDIR", "LANG", "LANGUAGE", "TZ",

	"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "SSL_CERT_DIR",

	// Version managers find their toolchains by these.
	"RUSTUP_HOME", "PYENV_ROOT", "JAVA_HOME", "GOROOT",

	// Programs on Windows do not start without these.
	"SYSTEMROOT", "SYSTEMDRIVE", "WINDIR", "COMSPEC", "PATHEXT", "TEMP", "TMP", "USERPROFILE",
	"APPDATA", "LOCALAPPDATA", "PROGRAMFILES", "PROGRAMFILES(X86)",
}

// Inherited returns the part of an environment that is safe to pass on.
func Inherited(environ []string) []string {
	env := slices.DeleteFunc(slices.Clone(environ), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return !slices.Contains(inherited, strings.ToUpper(name)) && !strings.HasPrefix(name, "LC_")
	})
	// rustup would look in the process's private home.
	rustup := filepath.Join(Lookup(env, "HOME"), ".rustup")
	if _, err := os.Stat(rustup); err == nil && Lookup(env, "RUSTUP_HOME") == "" {
		env = append(env, "RUSTUP_HOME="+rustup)
	}
	return env
}

// Lookup returns a variable's last value. Case does not matter, as on Windows and for proxies.
func Lookup(env []string, name string) string {
	for _, variable := range slices.Backward(env) {
		if key, value, _ := strings.Cut(variable, "="); strings.EqualFold(key, name) {
			return value
		}
	}
	return ""
}

// LookPath returns the program on the environment's PATH, or "". It skips relative
// entries, which would find programs in the agent's workspace.
func LookPath(env []string, name string) string {
	for _, dir := range pathDirs(env) {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil && filepath.IsAbs(dir) {
			return path
		}
	}
	return ""
}
