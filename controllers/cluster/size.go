package cluster

import (
	"encoding/json"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/problem"
)

// maxSessionBytes leaves room for the status, below the 1.5 MiB that a cluster stores of an object.
const maxSessionBytes = 1344 << 10

// checkSize returns a problem if JSON's escapes make a Session too large. The CRD bounds only the text itself, because a rule that
// counted those escapes in all files would cost more than Kubernetes allows.
func checkSize(session *v1alpha1.Session) error {
	encoded, err := json.Marshal([]any{session.Spec, session.Annotations})
	if err != nil || len(encoded) <= maxSessionBytes {
		return err
	}
	return problem.New(reason.InvalidConfiguration,
		"The Session takes %d KiB as JSON, where a control character, <, > and & take six bytes each, and the limit is %d KiB. "+
			"Put large files in a repository, or have setup fetch them.", len(encoded)>>10, maxSessionBytes>>10)
}
