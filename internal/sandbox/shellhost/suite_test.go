package shellhost

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

func TestShellHost(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "shellhost")
}
