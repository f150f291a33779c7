package agentfile

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

func TestAgentFile(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "agentfile")
}
