package plan

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/models"
	"github.com/piloop/piloop/pkg/engine"
)

// Sources are where a plan's values come from.
type Sources struct {
	Getenv            models.Getenv
	Secret, ConfigMap func(namespace, name string) Found
	// Told returns what a model's endpoint says of it, and whether that is good enough to go on with.
	Told func(engine.Model) (_ models.EndpointInfo, goodEnough bool)
}

// Found is the result of reading a Secret or a ConfigMap.
type Found struct {
	// Data is nil if it does not exist, or may not be read.
	Data   map[string][]byte
	Denied bool
}

// resolver reads values for objects of one namespace, and only from there. It keeps the first
// problem, and each secret that it has handed out.
type resolver struct {
	Sources
	namespace string
	secrets   []string
	problem   *engine.Error
}

func (r *resolver) fail(code, format string, args ...any) {
	r.problem = cmp.Or(r.problem, engine.Errorf(code, format, args...))
}

// hide also covers the value without its surrounding space, and each of its lines, since tools
// print those.
func (r *resolver) hide(value string) string {
	r.secrets = append(r.secrets, value)
	for line := range strings.Lines(value) {
		r.secrets = append(r.secrets, strings.TrimSpace(line))
	}
	return value
}

func (r *resolver) read(source func(namespace, name string) Found, name v1alpha1.ObjectName) map[string][]byte {
	found := source(r.namespace, string(name))
	if found.Denied {
		r.fail(reason.AccessDenied, "The node agents may not read Secrets and ConfigMaps, such as %q, in namespace %s. To allow that: "+
			"kubectl create rolebinding piloop-node -n %[2]s --clusterrole=piloop-node-secrets --serviceaccount=piloop-system:piloop-node", name, r.namespace)
	}
	return found.Data
}

func (r *resolver) wholeSecret(name v1alpha1.ObjectName) map[string][]byte {
	data := r.read(r.Secret, name)
	if data == nil {
		r.fail(reason.SecretNotFound, "Secret %q does not exist in namespace %s. Create it.", name, r.namespace)
	}
	return data
}

func (r *resolver) secret(ref v1alpha1.SecretKeyRef) string {
	data := r.wholeSecret(ref.Name)
	value, found := data[ref.Key]
	if !found {
		r.fail(reason.SecretNotFound, "Secret %q in namespace %s has no key %q, only [%s]. Add it.",
			ref.Name, r.namespace, ref.Key, strings.Join(slices.Sorted(maps.Keys(data)), ", "))
	}
	return r.hide(string(value))
}

func (r *resolver) values(all []v1alpha1.NamedValue) map[string]string {
	const maxBytes = 64 << 10
	values := map[string]string{}
	for _, each := range all {
		value := each.Value
		if each.ValueFrom != nil {
			// A Secret made from a file ends in a line break that is not meant.
			if value = r.secret(each.ValueFrom.SecretKeyRef); !strings.Contains(strings.TrimRight(value, "\r\n"), "\n") {
				value = strings.TrimRight(value, "\r\n")
			}
		}
		if values[each.Name] = value; strings.Contains(value, "\x00") || len(value) > maxBytes {
			r.fail(reason.InvalidConfiguration, "The value of %s must be text of at most 64 KiB. Correct it.", each.Name)
		}
	}
	return values
}
