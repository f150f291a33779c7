package clip

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

func TestClip(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "clip")
}
