package proctable

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

func TestProctable(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "proctable")
}
