package subresources

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

func TestSubresources(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "subresources")
}
