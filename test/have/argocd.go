package have

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"

	lua "github.com/yuin/gopher-lua"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"
	"sigs.k8s.io/yaml"

	"github.com/piloop/piloop/test/rig"
)

var asKStatus = map[string]kstatus.Status{
	"Healthy": kstatus.CurrentStatus, "Suspended": kstatus.CurrentStatus,
	"Progressing": kstatus.InProgressStatus, "Degraded": kstatus.FailedStatus,
}

// healthChecks returns the shipped scripts, by their key in Argo CD's ConfigMap.
var healthChecks = sync.OnceValues(func() (map[string]string, error) {
	content, err := os.ReadFile(filepath.Join(rig.Root(), "config", "monitoring", "argocd.yaml"))
	if err != nil {
		return nil, err
	}
	var patch struct{ Data map[string]string }
	if err := yaml.Unmarshal(content, &patch); err != nil {
		return nil, err
	}
	return patch.Data, nil
})

// argoHealth runs the shipped health check in the interpreter that Argo CD has, with no library but the base.
func argoHealth(kind string, object map[string]any) (kstatus.Status, error) {
	scripts, err := healthChecks()
	if err != nil {
		return "", err
	}
	state := lua.NewState(lua.Options{SkipOpenLibs: true})
	defer state.Close()
	lua.OpenBase(state)
	state.SetGlobal("obj", toLua(state, object))
	if err := state.DoString(scripts["resource.customizations.health.piloop.dev_"+kind]); err != nil {
		return "", err
	}
	return asKStatus[state.GetField(state.Get(-1), "status").String()], nil
}

func toLua(state *lua.LState, value any) lua.LValue {
	table := state.NewTable()
	switch value := value.(type) {
	case map[string]any:
		for key, field := range value {
			table.RawSetString(key, toLua(state, field))
		}
	case []any:
		for _, item := range value {
			table.Append(toLua(state, item))
		}
	case int64:
		return lua.LNumber(value)
	default:
		return lua.LString(fmt.Sprint(value))
	}
	return table
}
