package have

import (
	. "github.com/onsi/gomega" //nolint:revive,staticcheck // Matchers read best bare.
	"github.com/onsi/gomega/types"
)

// Reason matches a problem, an outcome or a finished Turn's record that has the reason, with each of the parts in its message.
func Reason(code string, parts ...string) types.GomegaMatcher {
	return And(Not(BeNil()), HaveField("Reason", code), HaveField("Message", Words(parts...)))
}
