package plan

import (
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/problem"
)

// maxValueBytes bounds the value of a variable or a header.
const maxValueBytes = 64 << 10

// resolver reads the values of objects in one namespace, and only from that namespace.
type resolver struct {
	sources   Sources
	namespace string
	// secrets are all that it has resolved so far. They are redacted from whatever the Turn records.
	secrets []string
}

// addSecret also covers the value without its surrounding space, and each of its lines, because tools print those.
func (r *resolver) addSecret(value string) {
	r.secrets = append(r.secrets, value)
	for line := range strings.Lines(value) {
		r.secrets = append(r.secrets, strings.TrimSpace(line))
	}
}

// read turns the API's refusal into a problem, and its "not found" into the problem that is given.
func (r *resolver) read(
	source func(client.ObjectKey) (map[string][]byte, error), name v1alpha1.ObjectName, notFound error,
) (map[string][]byte, error) {
	data, err := source(client.ObjectKey{Namespace: r.namespace, Name: string(name)})
	switch {
	case apierrors.IsNotFound(err):
		return nil, notFound
	case apierrors.IsForbidden(err):
		return nil, problem.New(reason.AccessDenied,
			"The node agents may not read Secrets and ConfigMaps, such as %q, in namespace %s. To allow that: "+
				"kubectl create rolebinding piloop-node -n %[2]s "+
				"--clusterrole=piloop-node-secrets --serviceaccount=piloop-system:piloop-node",
			name, r.namespace)
	}
	return data, err
}

func (r *resolver) wholeSecret(name v1alpha1.ObjectName) (map[string][]byte, error) {
	notFound := problem.New(reason.SecretNotFound, "Secret %q does not exist in namespace %s. Create it.", name, r.namespace)
	return r.read(r.sources.Secret, name, notFound)
}

func (r *resolver) secret(ref v1alpha1.SecretKeyRef) (string, error) {
	data, err := r.wholeSecret(ref.Name)
	if err != nil {
		return "", err
	}
	value, found := data[ref.Key]
	if !found {
		return "", problem.New(reason.SecretNotFound, "Secret %q in namespace %s has no key %q, only [%s]. Add it.",
			ref.Name, r.namespace, ref.Key, strings.Join(slices.Sorted(maps.Keys(data)), ", "))
	}
	r.addSecret(string(value))
	return string(value), nil
}

func (r *resolver) values(declared []v1alpha1.NamedValue) (map[string]string, error) {
	values := map[string]string{}
	for _, each := range declared {
		value, err := r.value(each)
		if err != nil {
			return nil, err
		}
		if strings.Contains(value, "\x00") || len(value) > maxValueBytes {
			return nil, problem.New(reason.InvalidConfiguration, "The value of %s must be text of at most 64 KiB. Correct it.", each.Name)
		}
		values[each.Name] = value
	}
	return values, nil
}

func (r *resolver) value(declared v1alpha1.NamedValue) (string, error) {
	if declared.ValueFrom == nil {
		return declared.Value, nil
	}
	value, err := r.secret(declared.ValueFrom.SecretKeyRef)
	if err != nil {
		return "", err
	}
	// A one-line Secret that was made from a file ends in a line break that is not meant.
	if line := strings.TrimRight(value, "\r\n"); !strings.Contains(line, "\n") {
		return line, nil
	}
	return value, nil
}
